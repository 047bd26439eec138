import numpy as np
import pytest
import pyworld

import rtvc
from tests.support.signals import (
    RATE,
    apply_formants,
    compute_semitones,
    generate_noise,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_median_f0,
    measure_peak_correlation,
    scale_to_level,
    synthesize_vowel,
    track_f0,
)
from tests.support.situations import resynthesize_with_f0_ratio, synthesize_music, synthesize_vocal_fry, track_frames


def get_target_f0_hz(voice):
    return 2**voice.metadata.pitch.mean


@pytest.mark.parametrize("ratio", [0.8, 1.4, 2.4])
def test_f0_converges_to_the_target_mean(voice, sample, ratio):
    speech = np.tile(resynthesize_with_f0_ratio(sample, ratio), 5)
    source_f0, output_f0 = track_f0(speech), track_f0(rtvc.convert(voice, speech, RATE))
    voiced_mask = (source_f0 > 0) & (output_f0 > 0)
    errors = compute_semitones(output_f0[voiced_mask], source_f0[voiced_mask]) - compute_semitones(
        get_target_f0_hz(voice), measure_median_f0(speech)
    )
    assert abs(np.median(errors[180:260])) < 3.5
    later = [np.median(part) for part in np.array_split(errors, 5)[2:]]
    assert np.abs(later).max() < 1
    assert np.ptp(later) < 0.5


def test_converged_statistics_are_frozen_until_relearn_pitch(voice, sample):
    converter, higher = rtvc.Converter(voice, RATE), resynthesize_with_f0_ratio(sample, 1.5)
    converter.process(np.tile(sample, 14))
    assert (
        compute_semitones(
            measure_median_f0(converter.process(np.tile(higher, 3))[-len(higher) :]), get_target_f0_hz(voice)
        )
        > 4
    )
    converter.relearn_pitch()
    assert (
        abs(compute_semitones(measure_median_f0(converter.process(np.tile(higher, 2))), get_target_f0_hz(voice))) < 1.5
    )


@pytest.mark.parametrize("shift", [-7, 5])
def test_pitch_setting(voice, sample, shift):
    unshifted, shifted = (track_f0(rtvc.convert(voice, sample, RATE, pitch=pitch)) for pitch in (0, shift))
    voiced_mask = (unshifted > 0) & (shifted > 0)
    assert np.median(compute_semitones(shifted[voiced_mask], unshifted[voiced_mask])) == pytest.approx(shift, abs=0.1)


def test_formant_setting_moves_the_spectrum_and_not_the_pitch(voice, sample):
    def compute_spectral_slopes(samples):
        samples = samples.astype(float)
        envelopes = pyworld.cheaptrick(samples, *pyworld.dio(samples, RATE), RATE)[:, 1:]
        log_envelopes = np.log(envelopes[:, np.rint(16 * 2 ** (np.arange(100) / 24)).astype(int)])  # in quarter tones
        return np.diff(log_envelopes)

    unshifted, shifted = (rtvc.convert(voice, sample, RATE, formant=formant, gate=False) for formant in (0, 3))
    a, b = compute_spectral_slopes(unshifted), compute_spectral_slopes(shifted)
    assert np.argmax([(a[:, :80] * b[:, lag : lag + 80]).sum() for lag in range(12)]) == 6
    assert abs(compute_semitones(measure_median_f0(shifted), measure_median_f0(unshifted))) < 0.3


@pytest.mark.parametrize("shift", [0, 12])
def test_keep_melody_keeps_every_note(voice, shift):
    notes = [131, 165, 196, 262, 392]
    output = rtvc.convert(voice, synthesize_vowel(np.repeat(notes, RATE), 5), RATE, keep_melody=True, pitch=shift)
    output_f0 = [measure_median_f0(note) for note in np.split(output, 5)]
    np.testing.assert_allclose(compute_semitones(np.array(output_f0), np.array(notes)), shift, atol=0.1)


def test_whisper_stays_unvoiced(voice, sample):
    whisper = resynthesize_with_f0_ratio(sample, 0)
    output = rtvc.convert(voice, whisper, RATE)
    assert (
        pyworld.d4c(output.astype(float), *pyworld.dio(output.astype(float), RATE), RATE)[:, 32] < 0.1
    ).mean() < 0.15
    assert measure_envelope_delay(whisper, output, RATE)[1] > 0.8
    assert measure_level_dbfs(output) > measure_level_dbfs(whisper) - 8


def test_laughs_shouts_and_coughs_keep_their_dynamics(voice, sample):
    seconds, pause = np.arange(RATE) / RATE, np.zeros(RATE // 3)
    laugh = synthesize_vowel(np.geomspace(300, 220, RATE)) * np.sin(2 * np.pi * 5 * seconds).clip(0) ** 2
    cough = scale_to_level(
        apply_formants(generate_noise(1), peaks=((500, 400), (1800, 600))) * np.exp(-seconds / 0.08), -28
    )
    converter = rtvc.Converter(voice, RATE)
    speech = converter.process(np.tile(sample / 4, 2))
    for event in (laugh, cough):
        samples = np.concatenate([pause, event, pause])
        assert measure_envelope_delay(samples, converter.process(samples), RATE)[1] > 0.85
    shout = converter.process(synthesize_vowel(220, dbfs=-16))
    assert measure_level_dbfs(shout) > measure_level_dbfs(speech) + 10
    assert compute_semitones(measure_median_f0(shout), measure_median_f0(speech)) > 6


def test_output_follows_the_inputs_level_and_the_gain(voice, sample):
    loud, soft = (measure_level_dbfs(rtvc.convert(voice, sample * scale, RATE)) for scale in (0.5, 0.05))
    assert loud == pytest.approx(measure_level_dbfs(sample * 0.5), abs=3)
    assert loud - soft == pytest.approx(20, abs=1.5)
    assert measure_level_dbfs(rtvc.convert(voice, sample * 0.5, RATE, gain=-6)) == pytest.approx(loud - 6, abs=0.3)


def test_f0_statistics_can_be_read_and_applied_from_the_first_frame(voice):
    converter = rtvc.Converter(voice, RATE)
    assert converter.get_f0_statistics() is None
    converter.process(synthesize_vowel(300, 4))
    statistics = converter.get_f0_statistics()
    assert 2**statistics.mean == pytest.approx(300, rel=0.03)
    converter.reset()
    converter.set_f0_statistics(statistics)
    output_hz = measure_median_f0(converter.process(synthesize_vowel(300, 0.4)))
    assert abs(compute_semitones(output_hz, get_target_f0_hz(voice))) < 0.5


def measure_offset_from_target(voice, output):
    return compute_semitones(measure_median_f0(output), get_target_f0_hz(voice))


def synthesize_song(seconds):
    notes = np.resize(np.repeat([330, 392, 349, 440], round(0.6 * RATE)), seconds * RATE)
    return synthesize_vowel(notes * 2 ** (0.03 * np.sin(np.arange(len(notes)) * 35 / RATE)), seconds)


@pytest.mark.parametrize("source", ["talker", "music", "song", "song with keep_melody"])
def test_earlier_sound_does_not_set_the_f0_range(voice, sample, source):
    speech = scale_to_level(sample, -22)
    if source == "talker":
        earlier = scale_to_level(np.tile(resynthesize_with_f0_ratio(sample, 1.4), 2), -46)
    else:
        earlier = scale_to_level(synthesize_music(12), -46) if source == "music" else synthesize_song(12)
    converter = rtvc.Converter(voice, RATE, keep_melody=source == "song with keep_melody")
    converter.process(earlier)
    converter.adjust(keep_melody=False)
    actual, expected = (each.process(speech)[3 * RATE :] for each in (converter, rtvc.Converter(voice, RATE)))
    assert abs(compute_semitones(measure_median_f0(actual), measure_median_f0(expected))) < 1


@pytest.mark.parametrize(("first_ratio", "second_ratio", "repeat_count"), [(1, 1.9, 5), (1.9, 1, 2)])
def test_f0_range_is_relearned_for_another_speaker(voice, sample, first_ratio, second_ratio, repeat_count):
    first, second = (resynthesize_with_f0_ratio(sample, ratio) for ratio in (first_ratio, second_ratio))
    converter = rtvc.Converter(voice, RATE)
    converter.process(first)
    converter.set_f0_statistics(converter.get_f0_statistics())
    output = converter.process(np.tile(second, repeat_count))[-len(second) :]
    assert abs(measure_offset_from_target(voice, output)) < 1.5


def test_acted_higher_voice_stays_higher(voice, sample):
    converter = rtvc.Converter(voice, RATE)
    converter.process(np.tile(sample, 2))
    assert (
        measure_offset_from_target(voice, converter.process(resynthesize_with_f0_ratio(sample, 1.9))[-3 * RATE :]) > 7
    )
    assert abs(measure_offset_from_target(voice, converter.process(sample))) < 1.5


@pytest.mark.parametrize("hz", [880, 1100, 1350, 1600])
def test_high_notes_keep_their_octave(voice, hz):
    note = synthesize_vowel(hz * 2 ** (0.01 * np.sin(np.arange(RATE) * 35 / RATE)))
    rumble = scale_to_level(np.convolve(generate_noise(1), np.ones(16), "same"), -52)
    output = rtvc.convert(voice, note + rumble, RATE, keep_melody=True)[RATE // 4 :]
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(output, RATE)) ** 2, 8 * RATE)  # upsampled by 8
    period = 8 * RATE / hz
    assert autocorrelation[round(period) - 2 : round(period) + 3].max() > 0.7 * autocorrelation[0]


@pytest.mark.parametrize("hz", [42, 48, 54])
def test_vocal_fry_is_pitched(voice, hz):
    samples = np.concatenate([np.zeros(RATE // 2), synthesize_vowel(100, 0.5), synthesize_vocal_fry(hz, 1)])
    f0 = track_frames(voice, samples, keep_melody=True).f0[110:]
    assert np.mean(np.abs(f0 / hz - 1) < 0.12) > 0.8


def test_mains_hum_does_not_enter_the_f0_contour(voice, sample):
    speech = scale_to_level(np.pad(sample, (RATE // 2, 0)), -24)
    hum = scale_to_level(np.sin(2 * np.pi * 60 * np.arange(len(speech)) / RATE), -42)
    f0 = track_frames(voice, speech + hum, keep_melody=True).f0
    assert np.mean(f0[f0 > 0] < 68) < 0.02


def test_whisper_has_almost_no_voiced_frames(voice, sample):
    assert np.mean(track_frames(voice, resynthesize_with_f0_ratio(sample, 0)).f0 > 0) < 0.05


@pytest.mark.parametrize("event", ["laugh", "cough", "breath"])
def test_nonverbal_sounds_are_resynthesised(voice, sample, event):
    time, noise = np.arange(RATE) / RATE, apply_formants(generate_noise(1), peaks=((600, 400), (1700, 600)))
    sound = {
        "laugh": synthesize_vowel(np.geomspace(300, 220, RATE)) * np.sin(2 * np.pi * 5 * time).clip(0) ** 2,
        "cough": scale_to_level(noise * np.exp(-time / 0.08), -28),
        "breath": scale_to_level(noise * np.sin(np.pi * time), -48),
    }[event]
    samples = np.concatenate([scale_to_level(sample, -24), np.zeros(2 * RATE), sound])
    output = rtvc.convert(voice, samples + scale_to_level(generate_noise(len(samples) / RATE), -75), RATE)[-RATE:]
    assert measure_level_dbfs(output) > measure_level_dbfs(sound) - 15
    assert measure_peak_correlation(sound, output) < 0.3
