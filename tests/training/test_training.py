import warnings
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.dsp.dtw import get_aligned_indices
from rtvc.dsp.resampling import resample
from rtvc.features.content_extractor import join_signs, split_signs
from rtvc.training.alignment import align_utterances
from rtvc.training.speaker_normalization import remove_speaker_offsets
from rtvc.training.utterance import UtteranceFrames
from tests.support.signals import (
    RATE,
    compute_semitones,
    generate_noise,
    measure_level_dbfs,
    measure_mcd,
    measure_median_f0,
)


@pytest.fixture(scope="module")
def sentences(speakers):
    """Unseen in training: (bdl, slt)."""
    paths = sorted((speakers / "bdl/more").iterdir())[:4]
    return [(read_audio(path)[0], read_audio(speakers / "slt/more" / path.name)[0]) for path in paths]


@pytest.fixture(scope="module")
def any_speaker_voice(speakers):
    return rtvc.train_voice(speakers / "slt/train")


def convert_plainly(voice, samples):
    """Sharpening and ambience trade MCD for MOS, and are not what training fits."""
    return rtvc.convert(voice, samples, RATE, sharpen=0, ambience=0)


def measure_mean_mcd(voice, sentences, transform=lambda samples: samples):
    return np.mean([measure_mcd(convert_plainly(voice, transform(source)), target) for source, target in sentences])


def apply_spectral_tilt(samples, per_octave):
    hz = np.fft.rfftfreq(len(samples), 1 / RATE).clip(50)
    return np.fft.irfft(np.fft.rfft(samples) * (hz / 500) ** (per_octave / 6.02), len(samples))


def test_both_kinds_lower_mcd_and_match_the_target_f0(paired_voice, any_speaker_voice, sentences):
    unconverted_mcd = np.mean([measure_mcd(*pair) for pair in sentences])
    for voice in (paired_voice, any_speaker_voice):
        assert measure_mean_mcd(voice, sentences) < unconverted_mcd - 2
        converted = np.concatenate([convert_plainly(voice, source) for source, _ in sentences])
        assert (
            abs(
                compute_semitones(
                    measure_median_f0(converted), measure_median_f0(np.concatenate([t for _, t in sentences]))
                )
            )
            < 1
        )


def test_a_paired_voice_has_a_lower_mcd_than_an_any_speaker_voice(paired_voice, any_speaker_voice, sentences):
    assert measure_mean_mcd(paired_voice, sentences) < measure_mean_mcd(any_speaker_voice, sentences) - 0.1


@pytest.mark.parametrize(
    "transform", [lambda x: x / 10, lambda x: apply_spectral_tilt(x, 3), lambda x: apply_spectral_tilt(x, -3)]
)
def test_mcd_is_robust_to_gain_and_tilt(paired_voice, sentences, transform):
    assert measure_mean_mcd(paired_voice, sentences, transform) < measure_mean_mcd(paired_voice, sentences) + 0.3


def test_pruning_keeps_runs_within_the_budget(paired_voice, speakers, sentences):
    small = rtvc.train_voice(speakers / "slt/train", speakers / "bdl/train", max_exemplars=2000)
    usable = small.exemplars.usable
    assert usable.sum() == small.metadata.exemplar_count == 2000
    assert (usable[:-1] & usable[1:]).sum() > 1800
    assert measure_mean_mcd(small, sentences) < measure_mean_mcd(paired_voice, sentences) + 0.6


def test_alignment_recovers_a_known_warp_between_unlike_features():
    random = np.random.default_rng(0)
    mixing, sources, targets, true_indices = np.eye(12) + 0.2 * random.standard_normal((12, 12)), [], [], []
    for _ in range(8):
        frames = signal.lfilter([0.3], [1, -0.7], random.standard_normal((200, 12)), axis=0)
        true_indices.append(np.rint(np.interp(np.arange(170), [0, 60, 110, 169], [0, 90, 120, 199])).astype(int))
        sources.append(frames[true_indices[-1]].astype("f4"))
        targets.append((frames @ mixing).astype("f4"))
    errors = [
        np.abs(get_aligned_indices(path) - expected)
        for path, expected in zip(align_utterances(sources, targets), true_indices, strict=True)
    ]
    assert (np.array(errors) <= 1).mean() > 0.97


@pytest.mark.parametrize(("source", "target"), [("SF1", "TF1"), ("SM1", "TM1"), ("bdl", "kathleen")])
def test_true_pairs_are_all_kept(speakers, source, target):
    target_paths, source_paths = (sorted((speakers / name / "train").iterdir())[:8] for name in (target, source))
    with warnings.catch_warnings(record=True, action="always") as caught:
        rtvc.train_voice(target_paths, source_paths)
    assert not [warning for warning in caught if "align" in str(warning.message)]


@pytest.mark.parametrize(
    ("recorded_rate", "options", "expected_rate"),
    [(8_000, {}, 16_000), (44_100, {}, 24_000), (48_000, {"sample_rate": 48_000}, 48_000)],
)
def test_a_voice_keeps_its_recordings_bandwidth(sample, recorded_rate, options, expected_rate):
    samples = np.tile(resample(sample, from_rate=RATE, to_rate=recorded_rate), 2)
    soundfile.write(
        "a.wav", samples * (1 + 0.05 * generate_noise(len(samples) / recorded_rate, recorded_rate)), recorded_rate
    )
    voice = rtvc.train_voice("a.wav", **options)
    assert voice.sample_rate == expected_rate
    hz, power = signal.welch(rtvc.convert(voice, resample(sample, from_rate=RATE, to_rate=96_000), 96_000), 96_000)
    top = min(recorded_rate, expected_rate) / 2
    assert (
        measure_level_dbfs(power[(hz > 0.6 * top) & (hz < 0.8 * top)] ** 0.5)
        > measure_level_dbfs(power[hz > 1.2 * top] ** 0.5) + 25
    )


def test_extending_either_kind(paired_voice, speakers, sentences):
    source, target = (
        [sorted((speakers / speaker / "more").iterdir())[i] for i in range(10, 30)] for speaker in ("bdl", "slt")
    )
    larger = rtvc.train_voice(target, source, extend=paired_voice)
    assert larger.metadata.exemplar_count > 1.7 * paired_voice.metadata.exemplar_count
    assert measure_mean_mcd(larger, sentences) < measure_mean_mcd(paired_voice, sentences)
    voice = rtvc.train_voice(target[:3], about="a credit")
    extended = rtvc.train_voice(target[3], extend=voice)
    assert extended.metadata.exemplar_count > voice.metadata.exemplar_count
    assert extended.metadata.about == voice.metadata.about
    with pytest.raises(rtvc.RtvcError, match="paired. Add source"):
        rtvc.train_voice(target, extend=paired_voice)


@pytest.mark.parametrize("version", [1, 2])
def test_voices_of_earlier_formats_can_be_extended(sample, speakers, version):
    formats = Path(__file__).parents[1] / "formats"
    target, source = (sorted((speakers / speaker / "train").iterdir())[:3] for speaker in ("slt", "bdl"))
    for name, source_paths in (("any-speaker", None), ("paired", source)):
        old = rtvc.load_voice(formats / f"{version}-{name}.rtvc")
        rtvc.train_voice(target, source_paths, extend=old).save("new.rtvc")
        new = rtvc.load_voice("new.rtvc")
        assert new.metadata.exemplar_count > old.metadata.exemplar_count + 500
        assert new.features.width == old.features.width
        assert bool(new.content_regression) == bool(old.content_regression)
        assert measure_level_dbfs(rtvc.convert(new, sample, RATE)) == pytest.approx(measure_level_dbfs(sample), abs=4)


@pytest.mark.parametrize("is_paired", [False, True])
def test_speaker_offsets_are_replaced_for_each_cluster(is_paired):
    """Each cluster has its own offset here, which subtracting one mean could not remove."""
    random = np.random.default_rng(0)
    centroids, cluster_indices = 4 * random.standard_normal((8, 30), "f4"), random.integers(8, size=800)
    embeddings = (centroids + 0.5 * random.standard_normal(centroids.shape, "f4"))[cluster_indices]
    utterance = UtteranceFrames(split_signs(embeddings), None, None, np.ones(len(cluster_indices), bool), None, None)
    source_offsets = 0.5 * random.standard_normal(centroids.shape, "f4") if is_paired else None
    actual = join_signs(remove_speaker_offsets([utterance], centroids, source_offsets=source_offsets)[0].features)
    expected = (centroids + source_offsets if is_paired else centroids)[cluster_indices]
    assert np.square(actual - expected).mean() < 0.15 * np.square(embeddings - expected).mean()
