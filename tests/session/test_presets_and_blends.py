"""Presets, blends and the remembered F0 statistics in a session."""

import numpy as np
import pytest

import rtvc
from rtvc.core.errors import RtvcError
from rtvc.dsp.resampling import resample
from rtvc.engine.converter_loader import load_converter
from rtvc.session.controller import SessionController
from rtvc.settings.schema import Settings
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.preferences import get_preferences_path, load_preferences
from tests.support.servers import TEST_MARGIN_MS, wait_until
from tests.support.signals import RATE, compute_semitones, measure_median_f0, synthesize_vowel


def execute(controller, *lines):
    return [controller.execute_words(*line.split()) for line in lines][-1]


def test_a_preset_covers_the_voices_own_parameters_and_never_changes_them():
    controller = SessionController({"voice": "john"}, save_preferences=True)
    for lines, expected in [
        (["pitch 2", "gain -20", "preset deep"], ("john", "deep", -4, -20, False)),
        (["pitch -6", "preset robot"], ("john", "robot", 0, -20, True)),
        (["preset off"], ("john", None, 2, -20, False)),
        (["preset child"], ("ljspeech", "child", 7, -20, False)),
        (["monotone", "save-preset mine", "voice john"], ("john", None, 2, -20, False)),
        (["preset MINE"], ("ljspeech", "mine", 7, -20, True)),
    ]:
        status = execute(controller, *lines)
        assert tuple(status.get(key) for key in ("voice", "preset", "pitch", "gain", "monotone")) == expected
    assert load_preferences().voice_parameters == {"john": {"pitch": 2, "gain": -20}}


@pytest.mark.parametrize(
    "line", ["preset none", "preset", "save-preset deep", "voice john:1,nobody:1", "scale", "key h"]
)
def test_an_invalid_command_changes_nothing(line):
    controller = SessionController({})
    expected = execute(controller, "preset child")
    with pytest.raises(RtvcError):
        execute(controller, line)
    assert execute(controller, "status") == expected


def test_a_blend_keeps_its_parameters_at_other_weights_and_in_the_next_run():
    controller = SessionController({}, save_preferences=True)
    status = execute(controller, "voice JOHN:0.6,cori:0.4", "pitch 3", "preset robot", "voice john:0.1,cori:0.9")
    assert (status["voice"], status["monotone"]) == ("john:0.1,cori:0.9", True)
    settings = SessionController({}).settings
    assert (settings.voice, settings.pitch, settings.monotone) == ("john:0.1,cori:0.9", 3, False)


def test_the_first_utterance_is_mapped_from_the_remembered_statistics(voice):
    """The vowel is 4 semitones above the user's mean, which a new estimate cannot know."""
    remembered = LogF0Statistics(np.log2(110), voice.metadata.pitch.standard_deviation, 30)
    output = load_converter(Settings(), RATE, remembered).process(synthesize_vowel(110 * 2 ** (4 / 12), 0.4))
    assert compute_semitones(measure_median_f0(output), 2**voice.metadata.pitch.mean) == pytest.approx(4, abs=0.8)


def test_remembered_statistics_yield_to_another_speaker(voice, sample):
    expected, converter = rtvc.Converter(voice, RATE), rtvc.Converter(voice, RATE)
    expected.process(speech := np.tile(sample, 2))
    mean = expected.get_f0_statistics().mean
    converter.set_initial_f0_statistics(LogF0Statistics(mean + 1, 0.2, 30))
    converter.process(speech)
    assert converter.get_f0_statistics().mean == pytest.approx(mean, abs=0.1)


def test_a_live_session_remembers_the_f0_statistics_until_relearning(jack, sample):
    controller = SessionController({"voice": "john:1,cori:1", "margin_ms": TEST_MARGIN_MS})
    with controller.supervisor as supervisor:
        supervisor.wait_until_started()
        execute(controller, "voice john:1,cori:3")
        for _ in range(4):
            if not load_preferences().f0_statistics:
                jack.play(resample(sample, from_rate=RATE, to_rate=48_000))
                controller.poll_notices()
        remembered = SessionController({}).supervisor.desired_state.f0_statistics
        assert compute_semitones(2**remembered.mean, measure_median_f0(sample)) == pytest.approx(0, abs=2)
        assert execute(controller, "relearn")["voice"] == "john:1,cori:3"
        wait_until(lambda: [controller.poll_notices(), load_preferences().f0_statistics][1] is None)


def test_damaged_preferences_are_not_replaced_for_the_f0_statistics():
    get_preferences_path().parent.mkdir()
    get_preferences_path().write_text("{")
    controller = SessionController({})
    controller.supervisor.update_state(f0_statistics=LogF0Statistics(7, 0.2, 10))
    controller.poll_notices()
    assert get_preferences_path().read_text() == "{"
