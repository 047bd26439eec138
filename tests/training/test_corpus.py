"""What training keeps and leaves out of the recordings that it is given."""

import dataclasses
import re
import shutil
import threading

import numpy as np
import pytest
import soundfile
from scipy import signal

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.core.progress import ProgressReporter
from rtvc.dsp.resampling import resample
from rtvc.exemplar.quantization import dequantize_log_magnitudes
from rtvc.training import corpus_analysis, corpus_loader
from rtvc.training.dictionary_filling import remove_filled_exemplars
from rtvc.training.noise_reduction import remove_tones
from rtvc.training.target_analysis import analyse_target, normalize_and_pad
from tests.support.signals import RATE, generate_noise, measure_level_dbfs, scale_to_level


def list_recordings(speakers, name, count, part="train"):
    return sorted((speakers / name / part).iterdir())[:count]


def read_recordings(*arguments):
    return [scale_to_level(read_audio(path, sample_rate=RATE)[0], -26) for path in list_recordings(*arguments)]


def synthesize_music(seconds):
    """Plucked notes over a bass line and a hi-hat."""
    random, times = np.random.default_rng(0), np.arange(RATE * 2 // 5) / RATE

    def synthesize_note(midi_number):
        hz = 440 * 2 ** ((midi_number - 69) / 12)
        return sum(np.sin(2 * np.pi * k * hz * times) * np.exp(-(5 + k) * times) / k for k in range(1, 8))

    beats = [
        synthesize_note(note)
        + 0.5 * synthesize_note(note - 12)
        + 0.2 * random.normal(size=len(times)) * np.exp(-60 * times)
        for note in random.integers(55, 72, round(seconds / 0.4))
    ]
    return scale_to_level(np.concatenate(beats), -26)


@pytest.fixture(scope="module")
def base_voice(speakers):
    return rtvc.train_voice(list_recordings(speakers, "slt", 4))


def test_arrays_train_the_same_voice_as_files(sample):
    soundfile.write("a.wav", sample, RATE, "FLOAT")
    expected = rtvc.train_voice("a.wav").exemplars.codes
    for recording in ((sample, RATE), [(sample.astype(float)[:, None].repeat(2, axis=1), RATE)]):
        np.testing.assert_array_equal(rtvc.train_voice(recording).exemplars.codes, expected)


@pytest.mark.parametrize(
    ("recording", "message"),
    [
        (np.zeros(RATE), "an array without a sample rate"),
        ((np.zeros(RATE), 16), "'sample_rate' is 16"),
        ((np.zeros(RATE, np.int16), RATE), "int16"),
        ((np.zeros((2, RATE)), RATE), r"shape \(2, 16000\)"),
        ((np.zeros(0), RATE), "no samples"),
        (None, "a recording is None"),
        ([], "0 s of usable speech"),
    ],
)
def test_invalid_recordings_are_named(recording, message):
    with pytest.raises(rtvc.RtvcError, match=message):
        rtvc.train_voice(recording)


def test_one_clip_of_three_seconds_trains_and_is_recorded(sample):
    voice = rtvc.train_voice((sample[: 3 * RATE], RATE), max_exemplars=900)
    assert measure_level_dbfs(rtvc.convert(voice, sample, RATE)) == pytest.approx(measure_level_dbfs(sample), abs=4)
    training = rtvc.load_voice(voice.save("a.rtvc")).metadata.training
    assert (training.version, training.options["max_exemplars"], training.recording_count) == (rtvc.__version__, 900, 1)


def test_too_little_speech_is_refused(sample):
    with pytest.raises(rtvc.RtvcError, match=r"found (0\.\d+|1) s of usable speech in array 1"):
        rtvc.train_voice((sample[:RATE], RATE))


@pytest.mark.parametrize("level", [0, 0.03])
def test_silence_and_noise_have_no_speech(level):
    with pytest.raises(rtvc.RtvcError, match="found 0 s"), pytest.warns(match="array 1 has no speech"):
        rtvc.train_voice((level * generate_noise(5), RATE))


@pytest.mark.parametrize("header_has_duration", [True, False])
def test_too_long_a_corpus_is_refused(sample, monkeypatch, header_has_duration):
    monkeypatch.setattr(corpus_loader, "MAX_CORPUS_SECONDS", 2)
    if not header_has_duration:
        file_info = corpus_loader.AudioFileInfo
        monkeypatch.setattr(corpus_loader, "AudioFileInfo", lambda *a: dataclasses.replace(file_info(*a), seconds=0))
    with pytest.raises(rtvc.RtvcError, match="the limit"):
        rtvc.train_voice((sample[: 3 * RATE], RATE))


def test_short_clips_count_for_no_more_than_their_duration(sample):
    clips = [(clip, RATE) for clip in np.split(sample[: 16 * 4800], 16) if measure_level_dbfs(clip) > -30]
    assert 0.7 < rtvc.train_voice(clips).metadata.speech_seconds / (0.3 * len(clips)) <= 1


def test_pauses_levels_and_rates_do_not_change_the_speech_duration(sample):
    pause = scale_to_level(generate_noise(6), -75)
    wideband = resample(sample, from_rate=RATE, to_rate=44_100) / 5
    mixed = rtvc.train_voice([(np.concatenate([sample, pause, sample / 20]), RATE), (wideband, 44_100)])
    assert mixed.metadata.speech_seconds == pytest.approx(
        3 * rtvc.train_voice((sample, RATE)).metadata.speech_seconds, rel=0.1
    )


def test_music_alone_is_refused():
    with pytest.raises(rtvc.RtvcError, match="found 0 s"), pytest.warns(match="sounds like music"):
        rtvc.train_voice((synthesize_music(20), RATE))


def test_music_between_speech_is_left_out(sample):
    with pytest.warns(match=r"sounds like music.* at 0:0[5-7] in array 1"):
        voice = rtvc.train_voice((np.concatenate([sample, synthesize_music(8), sample]), RATE))
    assert voice.metadata.speech_seconds == pytest.approx(
        2 * rtvc.train_voice((sample, RATE)).metadata.speech_seconds, abs=1
    )


@pytest.mark.parametrize(("main_name", "other_name"), [("SF1", "TF1"), ("TM1", "SM1")])
def test_two_speakers_of_one_sex_are_separated(speakers, main_name, other_name):
    main, other = read_recordings(speakers, main_name, 10), read_recordings(speakers, other_name, 5)
    podcast = np.concatenate([*main[:2], other[0], *main[2:5], *other[1:], *main[5:]]), RATE
    for number, clips in ((1, main), (2, other)):
        with pytest.warns(match=f"speaker {3 - number} of 2"):
            actual = rtvc.train_voice(podcast, speaker=number).metadata
        expected = rtvc.train_voice((np.concatenate(clips), RATE)).metadata
        assert actual.speech_seconds == pytest.approx(expected.speech_seconds, rel=0.07)
        assert actual.pitch.mean == pytest.approx(expected.pitch.mean, abs=0.02)


def test_a_speaker_that_is_absent_is_refused(sample):
    with pytest.raises(rtvc.RtvcError, match="'speaker' is 2, but the recordings have only 1"):
        rtvc.train_voice((sample, RATE), speaker=2)


@pytest.mark.parametrize(("hz", "relative_db"), [(5000, -30), (50, -15)], ids=["whine", "hum"])
def test_a_tone_does_not_enter_the_voice(sample, hz, relative_db):
    tone = scale_to_level(
        np.sin(2 * np.pi * hz * np.arange(len(sample)) / RATE), measure_level_dbfs(sample) + relative_db
    )
    clean, noisy = (remove_filled_exemplars(rtvc.train_voice((x, RATE))).exemplars for x in (sample, sample + tone))
    clean_db, noisy_db = (
        8.686 * np.median(dequantize_log_magnitudes(e.codes[e.usable]), axis=0) for e in (clean, noisy)
    )
    index = round(hz / 31.25)
    assert noisy_db[index] - clean_db[index] < 2


def test_hiss_is_subtracted_from_the_envelopes(sample):
    def measure_high_band_db(samples, **options):
        parameters, _ = analyse_target(normalize_and_pad(samples, RATE), RATE, hop_ms=10, lookahead_ms=0, **options)
        return 8.686 * np.median(parameters.envelopes[:, 160:224])

    noisy = sample + scale_to_level(generate_noise(len(sample) / RATE), measure_level_dbfs(sample) - 20)
    clean_db = measure_high_band_db(sample)
    assert measure_high_band_db(noisy, denoise=False) > clean_db + 10
    assert measure_high_band_db(noisy) == pytest.approx(clean_db, abs=5)


def test_tone_removal_leaves_clean_speech_and_a_sustained_note(sample):
    note = signal.sawtooth(2 * np.pi * 220 * np.arange(4 * RATE) / RATE).astype(np.float32)
    for samples in (sample, note):
        np.testing.assert_array_equal(remove_tones(samples, RATE), samples)


def test_extension_leaves_out_known_speech_in_another_encoding(speakers, base_voice):
    *known, new = read_recordings(speakers, "slt", 5)
    soundfile.write(
        "again.ogg", resample(np.concatenate(known[1:3])[1234:] / 3, from_rate=RATE, to_rate=44_100), 44_100
    )
    with pytest.raises(rtvc.RtvcError, match="already has the speech in again.ogg"), pytest.warns(match="already has"):
        rtvc.train_voice("again.ogg", extend=base_voice)
    with pytest.warns(match="already has.*again.ogg"):
        actual = rtvc.train_voice(["again.ogg", (new, RATE)], extend=base_voice).metadata
    assert actual.speech_seconds == rtvc.train_voice((new, RATE), extend=base_voice).metadata.speech_seconds
    assert actual.training.recording_count == 5


def test_extension_refuses_another_person_unless_asked(speakers, base_voice):
    other_paths = list_recordings(speakers, "TF1", 2)
    with pytest.raises(rtvc.RtvcError, match="another person"):
        rtvc.train_voice(other_paths, extend=base_voice)
    extended = rtvc.train_voice(other_paths, extend=base_voice, all_speakers=True)
    assert extended.metadata.speech_seconds > base_voice.metadata.speech_seconds + 2


def test_paired_extension_notices_duplicates_and_another_person(speakers, paired_voice):
    with pytest.raises(rtvc.RtvcError, match="already has"), pytest.warns(match="already has"):
        rtvc.train_voice(*(list_recordings(speakers, name, 2) for name in ("slt", "bdl")), extend=paired_voice)
    with pytest.raises(rtvc.RtvcError, match="another person"):
        rtvc.train_voice(*(list_recordings(speakers, name, 2, "more") for name in ("bdl", "slt")), extend=paired_voice)


def test_unmatched_files_and_different_sentences_are_left_out(speakers, tmp_path):
    sources, targets = list_recordings(speakers, "bdl", 5), list_recordings(speakers, "slt", 5)
    expected = rtvc.train_voice(targets[:2], sources[:2])
    stray_sources = [shutil.copyfile(sources[2], "alone.flac"), shutil.copyfile(sources[3], "wrong.flac")]
    with pytest.warns(UserWarning) as caught:
        actual = rtvc.train_voice(
            [*targets[:2], shutil.copyfile(targets[4], "WRONG.FLAC")], sources[:2] + stray_sources
        )
    np.testing.assert_array_equal(actual.exemplars.codes, expected.exemplars.codes)
    assert re.match(
        "alone.flac has no partner.*wrong.flac.*different sentences", " ".join(str(w.message) for w in caught)
    )


def test_an_interrupt_does_not_wait_for_running_analyses(sample, monkeypatch):
    class InterruptingReporter(ProgressReporter):
        def report_file_error(self, error):
            raise KeyboardInterrupt

    def read_then_fail(file, input_channel):
        yield sample
        started.wait(60)
        raise rtvc.RtvcError("unreadable")

    def block_analysis(*arguments):
        started.set()
        released.wait(60)
        finished.set()

    started, released, finished = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(corpus_analysis, "read_segments", read_then_fail)
    monkeypatch.setattr(corpus_analysis, "analyse_target_utterance", block_analysis)
    with pytest.raises(KeyboardInterrupt):
        rtvc.train_voice((sample, RATE), report=InterruptingReporter())
    assert not finished.is_set()
    released.set()
