"""What a call receives from the virtual microphone, on real PulseAudio and PipeWire servers.

Each signal source plays a tone of its own frequency, so that one millisecond of it can be found in the call.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from rtvc.audio_io.virtual_microphone import create_virtual_microphone
from rtvc.cli.main import main
from rtvc.core.errors import RtvcError
from rtvc.engine.messages import DesiredState
from rtvc.session.supervisor import Supervisor
from rtvc.settings.schema import Settings
from tests.support.servers import (
    TEST_MARGIN_MS,
    PipeWire,
    Pulse,
    find_audio_process,
    read_messages,
    run_live_process,
    wait_until,
)
from tests.support.signals import RATE, measure_envelope_delay, measure_peak_correlation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="starts a Linux sound server")

SAMPLE_RATE = 48_000
TONES_HZ = {"microphone": 17_000, "webcam": 3_000, "desktop": 9_000}  # the converter passes nothing at 17 kHz
TONE_AMPLITUDE = 0.1
DETECTION_THRESHOLD = 0.015
only_pulseaudio = pytest.mark.parametrize("sound_server", [Pulse], indirect=True)


@pytest.fixture(params=[Pulse, PipeWire])
def sound_server(request, monkeypatch):
    with request.param(monkeypatch) as server:
        yield server


def generate_tone(source, sample_count):
    phases = 2 * np.pi * TONES_HZ[source] * np.arange(sample_count) / SAMPLE_RATE
    return (TONE_AMPLITUDE * np.sin(phases)).astype(np.float32)


def detect_sources(samples):
    window = np.hanning(round(0.004 * SAMPLE_RATE))
    phases = 2j * np.pi * np.arange(len(window)) / SAMPLE_RATE
    kernels = {source: 2 * window * np.exp(hz * phases) / window.sum() for source, hz in TONES_HZ.items()}
    return {
        source for source, kernel in kernels.items() if abs(fftconvolve(samples, kernel)).max() > DETECTION_THRESHOLD
    }


class Call:
    """A movable client of the virtual microphone, on a server whose microphone, webcam and speakers are all active."""

    def __init__(self, sound_server):
        sound_server.plug_source("webcam", "webcam_room")
        for source, sink in (("microphone", "room"), ("webcam", "webcam_room"), ("desktop", "speakers")):
            os.mkfifo(f"{source}.fifo")
            generate_tone(source, SAMPLE_RATE).tofile(f"{source}.raw")
            sound_server.spawn(["sh", "-c", f"exec >{source}.fifo; while cat {source}.raw; do :; done"])
            sound_server.start_playing(f"{source}.fifo", SAMPLE_RATE, sink)
        create_virtual_microphone()
        self.process = sound_server.start_recording("call.raw", SAMPLE_RATE, "rtvc_mic")

    def get_position(self):
        return Path("call.raw").stat().st_size // 4

    def listen(self, *, start=None):
        """Wait for 0.3 s of samples. Return the sources detected in them, or in everything from position `start`."""
        position = self.get_position()
        wait_until(lambda: self.get_position() > position + 0.3 * SAMPLE_RATE)
        return detect_sources(np.fromfile("call.raw", np.float32, offset=4 * (position if start is None else start)))


def create_supervisor(*, bypassed=False, **settings):
    settings = Settings(**{"virtual_mic": True, "margin_ms": TEST_MARGIN_MS} | settings)
    return Supervisor(DesiredState(settings, bypassed=bypassed))


def wait_for_state(supervisor, state):
    wait_until(lambda: supervisor.state in (state, "stopped"))
    assert supervisor.state == state, supervisor.error


def test_the_detector_finds_one_millisecond_of_a_source():
    assert detect_sources(np.pad(generate_tone("webcam", SAMPLE_RATE // 1000), 1000)) == {"webcam"}


def test_the_call_and_the_monitor_get_converted_speech(sound_server, sample):
    speech = sample[: 5 * RATE // 2]
    with create_supervisor(monitor="pulse") as supervisor:
        supervisor.wait_until_started()
        wait_until(lambda: (supervisor.get_status().delays_ms or {}).get("rings"))
        recordings = sound_server.play(speech, RATE, "rtvc_mic", "speakers.monitor")
    for recorded in recordings:
        latency_ms = measure_envelope_delay(speech, recorded, RATE)[0]
        excerpt = recorded[round(latency_ms * RATE / 1000) :][: len(speech)]  # the silence around it would count
        assert measure_envelope_delay(speech, excerpt, RATE)[1] > 0.8
        assert latency_ms > 300, "the sink slept through the silence before the speech"
        assert measure_peak_correlation(speech, recorded) < 0.3


def test_the_call_is_silent_however_rtvc_exits(sound_server):
    def reset_signals():  # a shell starts background jobs with SIGINT ignored
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    call = Call(sound_server)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        with run_live_process("--virtual-mic", start_new_session=True, preexec_fn=reset_signals) as process:
            audio_process = find_audio_process(process.pid)
            os.killpg(process.pid, number)
            assert process.wait(20) == (-number if number == signal.SIGKILL else 0)
        if number != signal.SIGKILL:
            assert not audio_process.is_running()
            assert read_messages().splitlines()[-1].startswith("Stopped.")
    with create_supervisor() as supervisor:
        for expected_state in ("waiting", "waiting", "stopped"):
            wait_for_state(supervisor, "running")
            find_audio_process(os.getpid()).kill()
            wait_for_state(supervisor, expected_state)
    assert "audio process died" in supervisor.error
    assert call.listen(start=0) == set()


def test_rtvc_and_the_call_stay_on_their_devices(sound_server):
    """With bypass on, whatever rtvc records reaches the call."""
    call = Call(sound_server)
    with create_supervisor(bypassed=True) as supervisor:
        wait_until(lambda: call.listen() == {"microphone"})
        sound_server.unplug("microphone")
        wait_for_state(supervisor, "waiting")
        wait_until(lambda: "'microphone" in supervisor.get_status().waiting_reason)
        wait_until(lambda: call.listen() == set())
        supervisor.update_state(muted=True)
        muted_position = call.get_position()
        sound_server.plug_source("microphone", "room")
        wait_for_state(supervisor, "running")
        assert call.listen(start=muted_position) == set()

        supervisor.update_state(muted=False)
        sound_server.set_default("source", "rtvc_mic")
        sound_server.set_default("sink", "webcam_room")
        wait_until(lambda: call.listen() == {"microphone"})
        supervisor.update_state(muted=True)  # a loop through its own output would now end
        wait_until(lambda: call.listen() == set())
        supervisor.update_state(muted=False)
        wait_until(lambda: call.listen() == {"microphone"})

        sound_server.set_default("sink", "speakers")
        supervisor.update_settings({"virtual_mic": False})
        wait_for_state(supervisor, "running")
        wait_until(lambda: call.listen() == set())
        disabled_position = call.get_position()
        supervisor.stop()
        supervisor.start()  # a later start without the virtual microphone, which is still the default source
        wait_for_state(supervisor, "running")
        assert supervisor.get_status().input == "microphone, PulseAudio"
    assert call.listen(start=disabled_position) == set()
    assert call.listen(start=0) == {"microphone"}


def test_a_missing_microphone_is_awaited_and_never_replaced(sound_server):
    call = Call(sound_server)
    sound_server.unplug("microphone")
    with create_supervisor(bypassed=True) as supervisor:
        wait_for_state(supervisor, "waiting")
        assert "The output is silent" in supervisor.notices.get()
        sound_server.unplug("webcam")
        wait_until(lambda: "no microphone was found" in supervisor.get_status().waiting_reason)
        assert sound_server.run_pactl("get-default-source") != "rtvc_mic"
        assert call.listen(start=0) == set()
        sound_server.plug_source("microphone", "room")
        wait_until(lambda: call.listen() == {"microphone"})
    wait_until(lambda: call.listen() == set())
    assert call.listen(start=0) == {"microphone"}


def test_without_hardware_neither_virtual_device_becomes_a_default(sound_server):
    call = Call(sound_server)
    for name in ("microphone", "webcam", "speakers"):
        sound_server.unplug(name)
    wait_until(lambda: sound_server.run_pactl("get-default-sink") == "rtvc_dummy_sink")
    wait_until(lambda: sound_server.run_pactl("get-default-source") == "rtvc_dummy_source")
    sound_server.plug_speakers("headphones")
    sound_server.plug_source("headset", "room")
    wait_until(lambda: sound_server.run_pactl("get-default-sink") == "headphones")
    wait_until(lambda: sound_server.run_pactl("get-default-source") == "headset")
    assert call.listen(start=0) == set()


def test_only_the_remove_command_removes_it_and_not_during_a_call(sound_server, capsys):
    call = Call(sound_server)
    assert main(["virtual-mic", "create"]) == 0
    assert sound_server.list_names("source").count("rtvc_mic") == 1
    assert main(["virtual-mic", "remove"]) == 1
    assert "in use by pa" in capsys.readouterr().err
    assert call.listen(start=0) == set()
    call.process.terminate()
    wait_until(lambda: main(["virtual-mic", "remove"]) == 0)
    wait_until(
        lambda: not any("rtvc" in name for name in sound_server.list_names("source") + sound_server.list_names("sink"))
    )


@only_pulseaudio
def test_switch_on_connect_cannot_take_the_default_from_the_virtual_microphone(sound_server):
    call = Call(sound_server)
    sound_server.run_pactl("load-module", "module-switch-on-connect", "ignore_virtual=false")
    create_virtual_microphone()  # as at every start
    sound_server.set_default("source", "rtvc_mic")
    sound_server.unplug("microphone")
    sound_server.plug_source("microphone", "room")
    assert call.listen(start=0) == set()


@only_pulseaudio
def test_a_recording_continues_through_a_device_change_and_a_server_restart(sound_server):
    def wait_for_samples():
        wait_for_state(supervisor, "running")
        frame_count = soundfile.info("take.wav").frames
        wait_until(lambda: soundfile.info("take.wav").frames > frame_count + SAMPLE_RATE // 10)

    sound_server.plug_source("headset", "room")
    with create_supervisor(input="headset") as supervisor:
        supervisor.recorder.start(Path("take.wav"))
        wait_for_samples()
        supervisor.update_settings({"input": "microphone"})
        wait_for_samples()
        assert supervisor.get_status().input == "microphone, PulseAudio"
        sound_server.stop()
        wait_for_state(supervisor, "waiting")
        sound_server.start()
        wait_for_samples()
        assert "rtvc_mic" in sound_server.list_names("source")
    assert supervisor.recorder.last_path == Path("take.wav")


@only_pulseaudio
def test_its_own_output_is_refused_as_the_input(sound_server):
    with pytest.raises(RtvcError, match="own output"), create_supervisor(input="rtvc_mic") as supervisor:
        supervisor.wait_until_started()


def test_the_call_continues_without_the_monitor_and_the_monitor_returns(sound_server):
    def wait_for_notice(text):
        wait_until(lambda: not supervisor.notices.empty() and text in supervisor.notices.get())

    call = Call(sound_server)
    sound_server.plug_speakers("headphones")
    with create_supervisor(bypassed=True, monitor="headphones") as supervisor:
        wait_for_state(supervisor, "running")
        audio_process = find_audio_process(os.getpid())
        sound_server.unplug("headphones")
        wait_for_notice("continues without it")
        assert call.listen() == {"microphone"}
        assert audio_process.is_running()
        audio_process.kill()  # its successor starts without the monitor
        wait_for_notice("Resumed")
        wait_until(lambda: call.listen() == {"microphone"})
        sound_server.plug_speakers("headphones")
        wait_for_notice("is connected")
        sound_server.start_recording("monitor.raw", SAMPLE_RATE, "headphones.monitor")
        wait_until(lambda: Path("monitor.raw").stat().st_size > SAMPLE_RATE)
        wait_until(lambda: detect_sources(np.fromfile("monitor.raw", np.float32)) == {"microphone"})
