"""Live recordings, read back by libsndfile."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtvc.audio_io.wav_recorder import WavRecorder
from rtvc.core.errors import RtvcError
from rtvc.session.recording import SessionRecorder


def generate_tone(sample_rate):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(sample_rate) / sample_rate)).astype(np.float32)


def test_a_recording_continues_past_4_gb_and_is_valid_without_being_closed():
    recorder, tone = WavRecorder(Path("long.wav"), 48_000), generate_tone(48_000)
    recorder.sample_count = start = 2**31 - 60_000  # the file is sparse
    try:
        for block_count, expected_format in ((1, "WAV"), (2, "RF64"), (3, "RF64")):
            recorder.write(tone)
            info = soundfile.info("long.wav")
            assert (info.format, info.frames) == (expected_format, start + block_count * len(tone))
        np.testing.assert_allclose(soundfile.read("long.wav", start=start)[0], np.tile(tone, 3), atol=1e-4)
    finally:
        recorder.close()
        recorder.path.unlink()


def test_a_recording_keeps_its_rate_and_pitch_when_the_device_rate_changes():
    recorder = SessionRecorder()
    recorder.start(Path("take.wav"))
    for sample_rate in (44_100, 16_000):
        recorder.write(generate_tone(sample_rate), sample_rate)
    assert recorder.stop() == Path("take.wav")
    samples, file_rate = soundfile.read("take.wav")
    assert file_rate == 44_100
    assert len(samples) == pytest.approx(88_200, abs=100)
    assert np.abs(np.fft.rfft(samples[44_100:], 44_100)).argmax() == 440


@pytest.mark.parametrize(("name", "message"), [("take.wav", "exists already"), ("take.mp3", "ends in .wav")])
def test_a_refused_path_leaves_the_current_recording_running(name, message):
    recorder = SessionRecorder()
    recorder.start(Path("take.wav"))
    with pytest.raises(RtvcError, match=message):
        recorder.start(Path(name))
    assert recorder.stop() == Path("take.wav")


def test_the_session_does_not_load_llvm():
    code = "import sys, rtvc.cli.commands.live; assert 'llvmlite' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
