"""`rtvc live` on a real JACK server."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile

from rtvc.audio_io.reader import read_audio
from rtvc.dsp.resampling import resample
from rtvc.session.control_socket import send_control
from tests.support.servers import (
    RTVC,
    TEST_MARGIN_MS,
    find_audio_process,
    get_status,
    has_cached_voices,
    is_converting,
    read_messages,
    run_live_process,
    wait_until,
)
from tests.support.signals import (
    RATE,
    compute_semitones,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_median_f0,
    measure_peak_correlation,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="starts a Linux sound server")

FAILING_GPU_STEP = """
import os, sys
if "--multiprocessing-fork" in sys.orig_argv:
    from rtvc.exemplar.device_step import DeviceStep
    def run(self, frame_count, original=DeviceStep.run):
        if os.path.exists("fail"):
            raise RuntimeError("CUDA error")
        return original(self, frame_count)
    DeviceStep.run = run
"""


@pytest.fixture
def speech(sample):
    return resample(sample[: 2 * RATE], from_rate=RATE, to_rate=48_000)


def assert_converted(played, recorded):
    latency_ms, correlation = measure_envelope_delay(played, recorded, 48_000)
    assert correlation > 0.7
    assert measure_peak_correlation(played, recorded) < 0.3
    assert measure_level_dbfs(recorded) == pytest.approx(measure_level_dbfs(played), abs=4)
    assert latency_ms == pytest.approx(get_status()["delay_ms"], abs=20)


def wait_until_resumed(count):
    wait_until(lambda: read_messages().count("Resumed") == count and is_converting())


def test_real_speech_is_converted(jack, paired_voice, speakers):
    paired_voice.save("slt.rtvc")
    played = read_audio(min((speakers / "bdl/more").iterdir()), sample_rate=48_000)[0]
    with run_live_process("--voice", "slt.rtvc"):
        recorded = jack.play(played)
        assert_converted(played, recorded)
    assert abs(compute_semitones(measure_median_f0(recorded, 48_000), 2**paired_voice.metadata.pitch.mean)) < 2


def test_any_channel_is_converted_and_the_controls_act(jack, speech):
    def measure_f0_after(*words):
        send_control(*words)
        return measure_median_f0(jack.play(speech), 48_000)

    with run_live_process("--monitor", "system"):
        assert_converted(speech, jack.play(speech, gains=(0, 1)))
        assert_converted(speech, recorded := jack.play(speech, gains=(1, -1), output=2))
        assert get_status()["delays_ms"]["clock matching"] == 0
        original_f0 = measure_median_f0(recorded, 48_000)
        assert compute_semitones(measure_f0_after("pitch", "-5"), original_f0) == pytest.approx(-5, abs=1.5)
        wait_until(has_cached_voices)
        send_control("voice", "john")
        wait_until(lambda: compute_semitones(measure_f0_after("status"), original_f0) < -7)
        send_control("bypass")
        assert measure_peak_correlation(speech, jack.play(speech)) > 0.5
    assert "headphones" in read_messages()


def test_a_stall_a_crash_and_a_server_restart_are_survived_and_a_kill_leaves_the_recording(jack, speech):
    with run_live_process("--record", "take.wav") as process:
        audio_process = find_audio_process(process.pid)
        audio_process.suspend()
        time.sleep(0.5)
        audio_process.resume()
        assert_converted(speech, jack.play(speech))
        send_control("mute")
        audio_process.kill()
        wait_until_resumed(1)
        jack.stop()
        wait_until(lambda: get_status()["state"] == "waiting")
        jack.start()
        wait_until_resumed(2)
        assert not jack.play(speech[:48_000]).any()
        send_control("unmute")
        start = soundfile.info("take.wav").frames
        assert_converted(speech, jack.play(speech))
        audio_process = find_audio_process(process.pid)
        process.kill()
    wait_until(lambda: not audio_process.is_running() or audio_process.status() == "zombie")
    recorded, sample_rate = soundfile.read("take.wav", start=start)
    assert sample_rate == 48_000
    assert measure_envelope_delay(speech, recorded, sample_rate)[1] > 0.7
    assert measure_peak_correlation(speech, recorded) < 0.3


def test_a_silent_input_channel_is_reported(jack, speech):
    with run_live_process("--input-channel", "1"):
        assert not jack.play(speech, gains=(0, 1)).any()
        wait_until(lambda: "microphone permission" in read_messages())


def test_devices_lists_the_server_and_a_wrong_name_lists_the_choices(jack):
    devices = json.loads(subprocess.run([*RTVC, "devices", "--json"], capture_output=True, check=True).stdout)
    actual = [(device["name"], device["direction"], device["sample_rate"], device["default"]) for device in devices]
    assert actual == [("system", direction, 48_000, True) for direction in ("input", "output")]
    result = subprocess.run(
        [*RTVC, "live", "--input", "Yeti"], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 1
    assert "'Yeti'. Choose one of: 'system" in result.stderr


def test_profile_measures_the_round_trip(jack):
    command = [*RTVC, "profile", "--loopback", "--json", "--margin-ms", str(TEST_MARGIN_MS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            jack.connect_loopback()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        report = json.load(process.stdout)
    # A connection inside JACK has one period in place of the sound card's buffers.
    device_ms = report["delays_ms"]["input device"] + report["delays_ms"]["output device"]
    assert report["loopback_ms"] == pytest.approx(report["total_ms"] - device_ms + jack.period / 48, abs=0.5)


def test_the_torch_solver_runs_live_and_a_failure_moves_it_to_the_cpu(jack, speech, monkeypatch):
    Path("sitecustomize.py").write_text(FAILING_GPU_STEP)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with run_live_process("--solver", "torch-cpu"):
        assert measure_level_dbfs(jack.play(speech[:48_000])) > -60
        assert "GPU" not in read_messages()
        Path("fail").touch()
        jack.play(speech[:24_000])
        wait_until(lambda: "moved to the CPU" in read_messages())
        assert_converted(speech, jack.play(speech))
