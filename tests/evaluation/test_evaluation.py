import json
import re
import shutil
from pathlib import Path

import numpy as np
import pysptk
import pytest
import pyworld
from scipy import stats

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.evaluation.metrics import compute_mel_cepstra, resample_scores
from tests.support.signals import RATE, compute_semitones, measure_mcd, measure_median_f0, synthesize_vowel

FORMAT_1_PATH = Path(__file__).parents[1] / "formats/1-any-speaker.rtvc"


def list_pairs(speakers, part, count):
    return [sorted((speakers / name / part).iterdir())[:count] for name in ("bdl", "slt")]


def test_mel_cepstra_match_pysptk(sample):
    power = pyworld.wav2world(sample[: 2 * RATE].astype(float), RATE, fft_size=1024)[1][100:, ::2]
    np.testing.assert_allclose(
        compute_mel_cepstra(0.5 * np.log(power)), pysptk.sp2mc(power, 24, 0.42)[:, 1:], atol=2e-3
    )


def test_bootstrap_interval_matches_scipy():
    values = np.random.default_rng(0).gamma(9, size=30)
    resampled = resample_scores(np.column_stack([values] * 3 + [np.ones(30)] * 3), seed=0)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(np.percentile(resampled[:, 0], [2.5, 97.5]), expected, atol=0.1)


def test_voices_are_compared_on_one_alignment(speakers, paired_voice):
    sources, targets = list_pairs(speakers, "more", 3)
    both, alone = (
        rtvc.evaluate([paired_voice, "john"], sources, targets),
        rtvc.evaluate(FORMAT_1_PATH, sources, targets),
    )
    assert both.unconverted == alone.unconverted
    assert both.converted.mcd_db < both.unconverted.mcd_db - 1.5
    assert both.converted.pitch_error_cents < both.unconverted.pitch_error_cents / 2
    assert both.voices[1].difference_intervals.mcd_db[0] > 0
    assert both.voices[0].training_utterances == []
    assert alone.voices[0].training_utterances is None
    expected_mcd = [measure_mcd(read_audio(s)[0], read_audio(t)[0]) for s, t in zip(sources, targets, strict=True)]
    assert [utterance.unconverted.mcd_db for utterance in both.utterances] == pytest.approx(expected_mcd, abs=0.8)


def test_training_utterances_are_reported(speakers, paired_voice):
    (sources, targets), (new_sources, new_targets) = list_pairs(speakers, "train", 1), list_pairs(speakers, "more", 1)
    with pytest.warns(match="1 of the 2 utterances trained"):
        evaluation = rtvc.evaluate(paired_voice, sources + new_sources, targets + new_targets)
    assert evaluation.voices[0].training_utterances == [sources[0].stem]


def test_identical_recordings_score_perfectly_and_solver_overrides_apply(sample):
    recording = sample[: 2 * RATE], RATE
    default, overridden = (rtvc.evaluate(FORMAT_1_PATH, recording, recording, **o) for o in ({}, {"iterations": 1}))
    assert default.to_dict()["unconverted"] == {"mcd_db": 0, "correlation": 1, "pitch_error_cents": 0}
    assert default.voices[0].intervals.mcd_db is None
    assert overridden.voices[0].solver["iterations"] == 1
    assert overridden.converted != default.converted


def test_silent_recording_is_named(sample):
    with pytest.raises(rtvc.RtvcError, match="array 1 has no voiced speech"):
        rtvc.evaluate(FORMAT_1_PATH, (np.zeros(RATE), RATE), (sample, RATE))


def test_command_prints_json_and_tables_and_writes_a_self_contained_report(speakers, run_cli):
    shutil.copyfile(FORMAT_1_PATH, "<b>.rtvc")
    for name, paths in zip(("source", "target"), list_pairs(speakers, "more", 2), strict=True):
        Path(name).mkdir()
        for number, path in enumerate(paths):
            shutil.copyfile(path, f"{name}/<i>\x1b[2J\n{number}.flac")
    command = "eval", "--voice", "<b>.rtvc", "--source", "source", "--target", "target"
    status, output, _ = run_cli(*command, "--json", "--report", "report.html", "--pitch", "1", "--seed", "5")
    assert status == 0
    result = json.loads(output)
    assert result["sentences"] == len(result["utterances"]) == 2
    assert result["converted"].keys() == {"mcd_db", "correlation", "pitch_error_cents"}
    assert (result["settings"]["pitch"], result["settings"]["seed"], result["version"]) == (1, 5, rtvc.__version__)
    page = Path("report.html").read_text("utf-8")
    assert (page.count("<audio"), page.count("<img")) == (6, 2)
    assert not re.search("<b>|<i>|\x1b", page)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    status, output, _ = run_cli(*command, "--utterances")
    assert status == 0
    assert r"<i>\x1b[2J\n1" in output
    assert "\x1b" not in output


def test_trace_holds_the_conversion_and_its_frames(voice):
    samples = np.concatenate([np.zeros(RATE // 2, np.float32), synthesize_vowel(130, 1)])
    trace = rtvc.trace_conversion(voice, samples, RATE, max_activations=5, pitch=3)
    np.testing.assert_array_equal(trace.samples, rtvc.convert(voice, samples, RATE, pitch=3))
    assert trace.times[trace.source_f0 > 0][0] == pytest.approx(0.5, abs=0.04)
    assert np.median(trace.source_f0[-80:]) == pytest.approx(130, rel=0.01)
    assert abs(compute_semitones(np.median(trace.f0[-80:]), measure_median_f0(trace.samples[-12_800:]))) < 0.2
    assert trace.activations.shape == trace.exemplar_indices.shape == (len(trace.times), 5)
    assert (np.diff(trace.activations) <= 0).all()
    assert voice.exemplars.usable[trace.exemplar_indices].all()
