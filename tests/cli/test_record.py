"""`rtvc record` on a real JACK server."""

import contextlib
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc.cli.main import main
from rtvc.dsp.resampling import resample
from rtvc.training.prompts import PromptList, validate_and_save_recording
from tests.support.servers import RTVC
from tests.support.signals import RATE, generate_noise, scale_to_level


@pytest.fixture
def speech(sample):
    return np.pad(resample(sample, from_rate=RATE, to_rate=48_000), (9600, 0))


def read_until(process, text):
    while text not in (line := process.stdout.readline()):
        assert line, f"the process ended without printing {text}"


@contextlib.contextmanager
def run_record_process(*flags):
    command = [*RTVC, "record", "--out", "me", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("corrupt", "expected_defect"),
    [
        (lambda samples: (8 * samples).clip(-1, 1), "clipped"),
        (np.zeros_like, "silent"),
        (lambda samples: scale_to_level(generate_noise(3), -40), "silent"),
    ],
)
def test_a_bad_take_is_explained_and_never_replaces_a_good_one(sample, corrupt, expected_defect):
    prompt = PromptList("me").prompts[0]
    assert validate_and_save_recording(prompt, sample, RATE) == ""
    expected = prompt.take_path.read_bytes()
    assert expected_defect in validate_and_save_recording(prompt, corrupt(sample), RATE)
    assert prompt.take_path.read_bytes() == expected


def test_repeating_a_targets_sentence_makes_a_paired_voice(jack, sample, speech, voice):
    Path("ada").mkdir()
    soundfile.write("ada/one.wav", rtvc.convert(voice, sample, RATE), RATE)
    with run_record_process("--target", "ada") as process:
        read_until(process, "Listen, then repeat: one")
        process.stdin.write("\n")
        read_until(process, "Speak now")
        jack.play(speech)
        assert "Wrote" in process.communicate(timeout=240)[0]
    assert rtvc.load_voice("me").metadata.kind == "paired"
    assert main(["record", "--out", "me", "--target", "ada"]) == 0  # its own takes may retrain it


def test_reading_prompts_resumes_after_the_existing_takes(jack, sample, speech):
    validate_and_save_recording(PromptList("me").prompts[0], sample, RATE)
    with run_record_process() as process:
        read_until(process, "1 of 70 takes")
        read_until(process, "[2/70] Read aloud")
        process.stdin.write("\n")
        read_until(process, "Speak now")
        assert not jack.play(speech).any()
        read_until(process, "Saved")
        assert "Wrote" in process.communicate("t\n")[0]
    assert rtvc.load_voice("me").metadata.speech_seconds > 7
    assert len(list(Path("home/takes/me/read").iterdir())) == 2


def test_a_voice_from_other_recordings_is_not_replaced(voice, capsys):
    expected = (path := voice.save("me")).read_bytes()
    assert main(["record", "--out", "me"]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert path.read_bytes() == expected
