"""Choosing and opening devices on Windows and macOS, against a fake of PortAudio with those systems' device names."""

import ctypes
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from rtvc.audio_io.device_selection import MissingDeviceError, choose_device
from rtvc.audio_io.devices import list_devices
from rtvc.audio_io.routing import resolve_route, save_last_microphone
from rtvc.audio_io.streams import start_stream
from rtvc.audio_io.thread_priority import request_realtime_priority
from rtvc.core.errors import RtvcError
from rtvc.engine.device_streams import DeviceStreams
from rtvc.settings.schema import Settings

REAL_PLATFORM = sys.platform
MME, WASAPI = 0, 1
CABLE_INPUT, CABLE_OUTPUT = "CABLE Input (VB-Audio Virtual Cable)", "CABLE Output (VB-Audio Virtual Cable)"


class FakePortAudio(mock.MagicMock):
    def add_device(self, name, api=WASAPI, inputs=0, outputs=0, sample_rate=48_000, *, default=False):
        index = max((device["index"] for device in self.devices), default=-1) + 1
        channels = {"max_input_channels": inputs, "max_output_channels": outputs}
        latencies = {"default_low_input_latency": 0.003, "default_low_output_latency": 0.003}
        self.devices.append(
            {"index": index, "name": name, "hostapi": api, "default_samplerate": sample_rate} | channels | latencies
        )
        if default:
            self.apis[api][f"default_{'input' if inputs else 'output'}_device"] = index
        return index

    def remove_device(self, name):
        self.devices[:] = [device for device in self.devices if device["name"] != name]


def install_fake(monkeypatch, platform, api_names):
    library = FakePortAudio(default=SimpleNamespace(hostapi=0), devices=[])
    library.apis = [{"name": name, "default_input_device": -1, "default_output_device": -1} for name in api_names]
    library.query_hostapis.return_value, library.query_devices.return_value = library.apis, library.devices
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    monkeypatch.setattr(sys, "platform", platform)
    return library


@pytest.fixture
def windows(monkeypatch):
    library = install_fake(monkeypatch, "win32", ["MME", "Windows WASAPI"])
    library.add_device("Micrófono (USB Audio Interface 2i2)"[:31], MME, inputs=2, sample_rate=44_100, default=True)
    library.add_device("Speakers", MME, outputs=2, sample_rate=44_100, default=True)
    library.add_device("Micrófono (USB)", inputs=1, sample_rate=16_000, default=True)
    library.add_device("Micrófono (Webcam)", inputs=4)
    library.add_device("Speakers", outputs=8, sample_rate=96_000, default=True)
    library.add_device(CABLE_INPUT, outputs=2)
    library.add_device(CABLE_OUTPUT, inputs=2)
    return library


@pytest.fixture
def macos(monkeypatch):
    library = install_fake(monkeypatch, "darwin", ["Core Audio"])
    library.add_device("Microphone", 0, inputs=1, default=True)
    library.add_device("Webcam Microphone", 0, inputs=1)
    library.add_device("Speakers", 0, outputs=2, default=True)
    library.add_device("BlackHole 2ch", 0, inputs=2, outputs=2)
    return library


def resolve_devices(pinned_devices=None, **settings):
    return resolve_route(Settings(**settings), pinned_devices or {}).devices


@pytest.mark.parametrize(
    ("requested_device", "expected_index"),
    [
        (None, 2),
        ("usb", 2),
        ("MICRÓFONO (W", 3),
        ("0", 0),
        ("usb, MME", 0),
        ("Micrófono (USB Audio Interface 2i2), MME", 0),
    ],
)
def test_wasapi_is_preferred(windows, requested_device, expected_index):
    assert choose_device(list_devices(), "input", requested_device).index == expected_index


@pytest.mark.parametrize(
    ("requested_device", "message"),
    [("mic", "several .*USB.*Webcam"), ("Speakers", "no input .*USB"), ("9", "no input")],
)
def test_an_unclear_name_lists_the_candidates(windows, requested_device, message):
    with pytest.raises(RtvcError, match=message):
        choose_device(list_devices(), "input", requested_device)


@pytest.mark.parametrize(
    ("name", "replugged_name"),
    [("Headset (hw:2,0)", "Headset (hw:3,0)"), ("Microphone (Yeti)", "Microphone (2- Yeti)")],
)
def test_a_replugged_device_is_found_under_its_new_name(windows, name, replugged_name):
    windows.add_device(name, inputs=1)
    device = resolve_devices(input=name)["input"]
    windows.remove_device(name)
    with pytest.raises(MissingDeviceError):
        resolve_devices({"input": device.identifier})
    expected_index = windows.add_device(replugged_name, inputs=1)
    assert resolve_devices({"input": device.identifier})["input"].index == expected_index
    assert resolve_devices(input=device.label)["input"].index == expected_index


def test_two_devices_of_one_name_can_each_be_chosen_and_do_not_replace_each_other(windows):
    indices = [windows.add_device("Yeti", inputs=1) for _ in range(2)]
    labels = [device.label for device in list_devices() if device.name == "Yeti"]
    assert [resolve_devices(input=label)["input"].index for label in labels] == indices
    del windows.devices[-2]
    with pytest.raises(MissingDeviceError):
        resolve_devices(input=labels[0])


def test_a_label_does_not_match_a_longer_name(macos):
    label = resolve_devices()["input"].label
    macos.remove_device("Microphone")
    with pytest.raises(MissingDeviceError):
        resolve_devices(input=label)


def test_the_last_microphone_is_awaited_when_another_has_become_the_default(windows):
    save_last_microphone(resolve_devices(virtual_mic=True)["input"])
    windows.remove_device("Micrófono (USB)")
    windows.add_device("Array (Realtek)", inputs=2, default=True)
    with pytest.raises(MissingDeviceError, match="USB.* is not connected"):
        resolve_devices(virtual_mic=True)
    save_last_microphone(resolve_devices(virtual_mic=True, input="Array")["input"])
    assert resolve_devices(virtual_mic=True)["input"].name == "Array (Realtek)"


def test_alsas_jack_plugin_is_not_listed(windows):
    windows.add_device("jack", inputs=2)
    assert "jack" not in [device.name for device in list_devices()]


@pytest.mark.parametrize(
    "name", [CABLE_INPUT, "Speakers (VB-Audio Virtual Cable)", "CABLE In 16ch (VB-Audio Virtual Cable)"]
)
def test_vb_cable_is_found_under_each_of_its_names(windows, name):
    windows.remove_device(CABLE_INPUT)
    windows.add_device(name, outputs=2)
    route = resolve_route(Settings(virtual_mic=True), {})
    assert route.devices["output"].name == name
    assert route.virtual_microphone_name == CABLE_OUTPUT


def test_the_output_setting_selects_a_cable_but_not_the_speakers(windows):
    windows.add_device("CABLE In 16ch (VB-Audio Virtual Cable)", outputs=16)
    assert resolve_devices(virtual_mic=True, output="16ch")["output"].channels == 16
    assert resolve_devices(virtual_mic=True, output="Speakers")["output"].name == CABLE_INPUT


@pytest.mark.parametrize(
    ("system", "cable", "driver"), [("windows", CABLE_INPUT, "VB-CABLE"), ("macos", "BlackHole 2ch", "BlackHole")]
)
def test_a_missing_cable_names_the_driver(request, system, cable, driver):
    request.getfixturevalue(system).remove_device(cable)
    with pytest.raises(RtvcError, match=f"needs {driver}. Install"):
        resolve_devices(virtual_mic=True)


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("windows", {"input": "CABLE Output", "virtual_mic": True}),
        ("windows", {"input": "CABLE Output", "output": "CABLE Input"}),
        ("macos", {"input": "BlackHole", "virtual_mic": True}),
    ],
)
def test_the_cables_own_output_is_refused_as_the_input(request, system, settings):
    request.getfixturevalue(system)
    with pytest.raises(RtvcError, match="own output"):
        resolve_devices(**settings)


def test_a_cable_that_is_the_default_input_is_passed_over(windows):
    windows.apis[WASAPI]["default_input_device"] = windows.devices[-1]["index"]
    assert resolve_devices(virtual_mic=True)["input"].name == "Micrófono (USB)"


@pytest.mark.parametrize(
    ("exclusive", "buffer_ms", "expected_host_buffer_ms"),
    [(True, None, 3), (True, 5, 5), (False, None, 20), (False, 5, 10), (False, 30, 40)],
)
def test_wasapi_gets_the_requested_buffer(windows, exclusive, buffer_ms, expected_host_buffer_ms):
    """The host buffer is computed as in OpenStream and CreateAudioClient of PortAudio's pa_win_wasapi.c."""
    start_stream(resolve_devices()["output"], 8, print, buffer_ms=buffer_ms, exclusive=exclusive)
    options = windows.RawOutputStream.call_args.kwargs
    block_ms = 1000 * options.get("blocksize", 0) / options["samplerate"] or 10
    latency_ms = 3 if options["latency"] == "low" else 1000 * options["latency"]
    assert block_ms + (latency_ms if exclusive else max(block_ms, latency_ms)) == pytest.approx(expected_host_buffer_ms)
    assert ("extra_settings" in options) == exclusive


def test_each_device_opens_at_its_own_settings(windows, monkeypatch):
    settings = Settings(monitor="Speakers, MME", exclusive=True, virtual_mic=True)
    route = resolve_route(settings, {})
    monkeypatch.setattr(sys, "platform", REAL_PLATFORM)  # for numba and the worker's priority
    streams = DeviceStreams(settings, route, mock.Mock(block_length=160))
    streams.start()
    streams.close()
    calls = [call.kwargs for call in windows.RawInputStream.call_args_list + windows.RawOutputStream.call_args_list]
    actual = [(call["device"], call["samplerate"], call["channels"], "extra_settings" in call) for call in calls]
    assert actual == [(2, 16_000, 1, True), (5, 48_000, 2, True), (1, 44_100, 2, False)]


def test_windows_threads_join_the_pro_audio_class(windows, monkeypatch):
    monkeypatch.setattr(ctypes, "WinDLL", load_library := mock.Mock(), raising=False)
    request_realtime_priority(1)
    load_library.assert_called_once_with("avrt")
    task_name, task_index = load_library.return_value.AvSetMmThreadCharacteristicsW.call_args.args
    assert task_name == "Pro Audio"
    assert task_index._obj.value == 0


def test_macos_threads_request_the_user_interactive_class(macos, monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", load_library := mock.Mock())
    request_realtime_priority(1)
    load_library.return_value.pthread_set_qos_class_self_np.assert_called_once_with(0x21, 0)
