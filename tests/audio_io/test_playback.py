"""Playing a clip on real servers."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.signals import RATE, measure_peak_correlation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="starts a Linux sound server")

PLAY_SILENCE = (
    "import numpy; from rtvc.audio_io.playback import play_clip; play_clip(numpy.zeros(800, 'f4'), 8000, None)"
)
PLAY_SAMPLE = (
    "import numpy; from rtvc.audio_io.playback import play_clip; play_clip(numpy.load('clip.npy'), 16000, None)"
)


def test_a_clip_reaches_the_default_sink(pulse, sample):
    np.save("clip.npy", clip := sample[:RATE])
    recorder = pulse.start_recording("speakers.raw", RATE, "speakers.monitor")
    subprocess.run([sys.executable, "-c", PLAY_SAMPLE], check=True)
    recorder.terminate()
    recorder.wait()
    assert measure_peak_correlation(clip, np.fromfile("speakers.raw", np.float32)) > 0.9


def test_a_clip_plays_to_its_end_through_portaudio(jack):
    subprocess.run([sys.executable, "-c", PLAY_SILENCE], check=True)
