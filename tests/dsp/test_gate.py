import numpy as np
import pytest
from scipy import signal

import rtvc
from rtvc.audio_io.reader import read_audio
from tests.support.signals import (
    RATE,
    SPEECH,
    generate_noise,
    measure_level_dbfs,
    scale_to_level,
    synthesize_typing,
    synthesize_vowel,
)
from tests.support.situations import resynthesize_with_f0_ratio, synthesize_music, track_frames

TIME = np.arange(8 * RATE) / RATE
BACKGROUND_NOISES = {
    "hiss": generate_noise(8),
    "fan": signal.lfilter([1], [1, -0.97], generate_noise(8)) + 2 * np.sin(2 * np.pi * 143 * TIME),
    "rumble": signal.lfilter([1], [1, -0.999], generate_noise(8)),
    "hum": np.sin(2 * np.pi * 50 * TIME),
    "buzz": sum(np.sin(2 * np.pi * 60 * k * TIME) / k for k in range(1, 30)),
    **{f"typing {seed}": synthesize_typing(8, seed) for seed in range(4)},
}


def measure_max_level_after_one_second(output):
    return max(measure_level_dbfs(part) for part in np.array_split(output[RATE:], len(output) // RATE - 1))


@pytest.mark.parametrize("noise_name", BACKGROUND_NOISES)
def test_background_noise_is_gated(voice, noise_name):
    samples = scale_to_level(BACKGROUND_NOISES[noise_name][: 5 * RATE], -45)
    assert measure_max_level_after_one_second(rtvc.convert(voice, samples, RATE)) < -60
    assert measure_max_level_after_one_second(rtvc.convert(voice, samples + 0.2, RATE)) < -60


def test_noise_passes_with_the_gate_off(voice):
    assert (
        measure_level_dbfs(rtvc.convert(voice, scale_to_level(BACKGROUND_NOISES["hiss"], -45), RATE, gate=False)) > -55
    )


@pytest.mark.parametrize("name", ["running_tap", "exercise_bike"])
def test_recorded_steady_noise_is_silent(voice, speakers, name):
    samples = read_audio(SPEECH / f"noise/{name}.flac", sample_rate=RATE)[0][5 * RATE : 20 * RATE]
    assert measure_level_dbfs(rtvc.convert(voice, scale_to_level(samples, -45), RATE)[RATE:]) < -60


def test_noise_floor_adapts_to_a_later_noise(voice):
    samples = np.concatenate([scale_to_level(generate_noise(3), -75), scale_to_level(BACKGROUND_NOISES["fan"], -45)])
    assert measure_level_dbfs(rtvc.convert(voice, samples, RATE)[6 * RATE :]) < -60


def test_soft_speech_after_a_long_pause_is_kept(voice, sample):
    samples = np.pad(scale_to_level(sample, -45), (4 * RATE, 0))
    samples += scale_to_level(generate_noise(len(samples) / RATE), -68)
    gated, ungated = (rtvc.convert(voice, samples, RATE, gate=gate)[4 * RATE :] for gate in (True, False))
    frames = [
        (measure_level_dbfs(a), measure_level_dbfs(b))
        for a, b in zip(np.array_split(gated, 200), np.array_split(ungated, 200), strict=True)
    ]
    assert (
        np.mean([gated_level > ungated_level - 3 for gated_level, ungated_level in frames if ungated_level > -60])
        > 0.97
    )


def test_a_first_consonant_is_kept(voice):
    hiss = scale_to_level(np.diff(generate_noise(0.12), prepend=0), -42) * np.minimum(np.arange(1920) / 500, 1)
    samples = np.concatenate([np.zeros(4 * RATE), hiss, synthesize_vowel(120, 0.3)])
    samples += scale_to_level(BACKGROUND_NOISES["buzz"][: len(samples)], -48) + scale_to_level(
        generate_noise(len(samples) / RATE), -70
    )
    output = rtvc.convert(voice, samples, RATE)
    assert not output[3 * RATE : 4 * RATE - 400].any()
    assert measure_level_dbfs(output[4 * RATE :][240:720]) > measure_level_dbfs(hiss[240:720]) - 6
    assert measure_level_dbfs(output[4 * RATE :][2400:4000]) > measure_level_dbfs(samples[4 * RATE :][2400:4000]) - 7


def test_sustained_note_is_not_gated(voice):
    assert measure_level_dbfs(rtvc.convert(voice, synthesize_vowel(220, 6, dbfs=-32), RATE)[-RATE:]) > -38


@pytest.mark.parametrize("noise_name", ["hiss", "fan", "rumble", "hum", "buzz", "typing 0"])
def test_gate_starts_closed_on_noise(voice, noise_name):
    output = rtvc.convert(voice, scale_to_level(BACKGROUND_NOISES[noise_name][:RATE], -45), RATE)
    assert measure_level_dbfs(output) < -70


@pytest.mark.parametrize("level_dbfs", [-20, -36])
def test_speech_from_the_first_sample_is_kept(voice, sample, level_dbfs):
    samples = scale_to_level(sample[np.abs(sample[: 2 * RATE]).argmax() :][: RATE // 2], level_dbfs)
    np.testing.assert_array_equal(*(track_frames(voice, samples, gate=gate).gate_gains for gate in (True, False)))


@pytest.mark.parametrize("floor_dbfs", [-200, -75])
def test_soft_held_note_does_not_fade(voice, floor_dbfs):
    samples = np.pad(synthesize_vowel(185, 6, dbfs=-46), (RATE, 0)) + scale_to_level(generate_noise(7), floor_dbfs)
    output = rtvc.convert(voice, samples, RATE, keep_melody=True)
    assert [measure_level_dbfs(second) for second in np.split(output[RATE:], 6)] == pytest.approx([-46] * 6, abs=4)


@pytest.mark.parametrize("noise_name", ["hum", "buzz"])
def test_mains_hum_that_starts_later_is_not_a_held_note(voice, noise_name):
    samples = np.pad(scale_to_level(BACKGROUND_NOISES[noise_name][: 5 * RATE], -38), (RATE, 0))
    assert not rtvc.convert(voice, samples + scale_to_level(generate_noise(6), -75), RATE)[-RATE:].any()


@pytest.mark.parametrize("seed", range(3))
def test_typing_between_words_stays_unvoiced(voice, seed):
    word, typing = synthesize_vowel(130, 0.5), scale_to_level(synthesize_typing(1, seed), -45)
    assert not track_frames(voice, np.concatenate([word, typing, word])).f0[56:148].any()


@pytest.fixture(scope="module")
def speech(sample):
    return scale_to_level(sample[: 5 * RATE], -22)


@pytest.mark.parametrize("source", ["talker", "music"])
def test_background_does_not_hold_the_gate_open(voice, speech, source):
    if source == "talker":
        background = scale_to_level(resynthesize_with_f0_ratio(speech, 1.8), -54)
    else:
        background = scale_to_level(synthesize_music(5), -47)
    samples = np.concatenate([speech, background, speech])
    before, pause, after = np.split(rtvc.convert(voice, samples, RATE, ambience=0), 3)
    assert not pause[RATE:-400].any()
    assert measure_level_dbfs(after) == pytest.approx(measure_level_dbfs(before), abs=1)


@pytest.mark.parametrize(("is_whisper", "attenuation_db"), [(False, 15), (False, 22), (True, 10), (True, 30)])
def test_user_who_lowers_their_voice_or_whispers_is_kept(voice, speech, is_whisper, attenuation_db):
    soft_speech = speech
    if is_whisper:
        soft_speech = signal.lfilter(*signal.butter(2, 400, "highpass", fs=RATE), resynthesize_with_f0_ratio(speech, 0))
    soft_speech = scale_to_level(soft_speech, -22 - attenuation_db)
    frames = track_frames(voice, np.concatenate([speech, soft_speech]))
    speech_mask = frames.powers[510:] > frames.powers[510:].mean() / 30
    assert frames.gate_gains[510:][speech_mask].mean() > 0.95


def test_user_is_found_again_after_a_large_drop_in_gain(voice, speech):
    soft_speech = speech / 10 ** (36 / 20)
    output = rtvc.convert(voice, np.concatenate([speech, np.tile(soft_speech, 8)]), RATE)
    assert measure_level_dbfs(output[-len(speech) :]) > measure_level_dbfs(soft_speech) - 4


def test_speech_after_a_shout_is_kept(voice, speech):
    samples = np.concatenate(
        [speech / 4, synthesize_vowel(np.geomspace(260, 200, 3 * RATE // 2), 1.5, dbfs=-10), speech / 4]
    )
    before, after = (part[: len(speech)] for part in np.split(rtvc.convert(voice, samples, RATE), [-len(speech)]))
    assert measure_level_dbfs(after) > measure_level_dbfs(before) - 2


def test_own_echo_dies_away(voice, speech):
    """The output returns through a room with a delay of 30 ms, a gain of -15 dB and an RT60 of 0.4 s."""
    block_length = 30 * RATE // 1000
    response = generate_noise(0.4) * 10 ** (-3 * TIME[: round(0.4 * RATE)] / 0.4)
    response[0] = np.linalg.norm(response)
    response *= 10 ** (-15 / 20) / np.linalg.norm(response)
    converter, samples, outputs = rtvc.Converter(voice, RATE), np.pad(speech, (0, 4 * RATE)), []
    samples += scale_to_level(generate_noise(9), -70)
    for start in range(0, 8 * RATE, block_length):
        outputs.append(converter.process(samples[start : start + block_length]))
        echo = signal.fftconvolve(outputs[-1], response)
        samples[start + block_length :][: len(echo)] += echo
    output = np.concatenate(outputs)
    assert measure_level_dbfs(output[: len(speech)]) == pytest.approx(measure_level_dbfs(speech), abs=3)
    assert not output[7 * RATE :].any()
