"""Enumerates the audio devices of PortAudio and of the sound server."""

import collections
import dataclasses
import re
import sys
from types import ModuleType
from typing import Any, Literal

from rtvc.audio_io import pulse_server
from rtvc.core.errors import RtvcError

type Direction = Literal["input", "output"]
# "loopback" records an output, "cable" is either end of a virtual microphone, "alias" stands for the server's default.
type DeviceKind = Literal["hardware", "webcam", "loopback", "cable", "alias"]

WASAPI, PULSEAUDIO = "Windows WASAPI", "PulseAudio"
SERVER_ALIASES = ("default", "pulse", "pipewire")  # ALSA's plug-ins
_MAX_HARDWARE_CHANNELS = 18  # plug-ins claim 32 or more
_SERVER_SAMPLE_RATE = 48_000
_VOLATILE_NAME_PART = re.compile(r" \(hw:[\d,]+\)$|(?<=\()\d+- ")  # ALSA's card number; Windows's "(2- Yeti)"
_VB_CABLE = re.compile(r"^CABLE (In|Out)|\((\d+- )?VB-Audio (Virtual|Point)|^VB-Cable$")
_LOOPBACK = re.compile(r"^Stereo Mix|\[Loopback\]$")
_WEBCAM = re.compile(r"webcam|camera|\bcam\b", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Device:
    index: int
    name: str
    api: str
    direction: Direction
    channels: int
    sample_rate: int
    default: bool  # within its API
    kind: DeviceKind = "hardware"
    cable: str = ""  # equal for the two ends of one virtual cable
    label: str = ""  # unique, unchanged by replugging, and accepted by `choose_device`
    server_name: str = ""  # the sound server's name for it
    low_latency_seconds: float = 0.0  # on WASAPI, the minimum device period

    @property
    def identifier(self) -> str:
        """Finds this device again after a restart."""
        return self.server_name or self.label

    def get_stream_channels(self, minimum: int = 1) -> int:
        """Return the number of channels to open: all those of real hardware."""
        return self.channels if self.channels <= _MAX_HARDWARE_CHANNELS else min(max(2, minimum), self.channels)


def load_portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError:
        raise RtvcError("PortAudio is missing. Install it, on Debian with: sudo apt install libportaudio2") from None
    except Exception as error:  # PortAudioError, which cannot be named before the import
        raise RtvcError(f"the audio system did not start ({error}). Check that the sound server is running.") from None
    module: ModuleType = sounddevice
    return module


def strip_volatile_parts(name: str) -> str:
    """Remove the numbers that change when a device is replugged."""
    return _VOLATILE_NAME_PART.sub("", name)


def _classify_by_name(name: str, direction: Direction) -> tuple[DeviceKind, str]:
    """Return a device's kind and cable."""
    if _VB_CABLE.search(name):
        return "cable", "VB-CABLE"
    if name.startswith("BlackHole"):
        return "cable", name
    if direction == "input" and _LOOPBACK.search(name):
        return "loopback", ""
    return "webcam" if direction == "input" and _WEBCAM.search(name) else "hardware", ""


def _list_portaudio_devices() -> list[Device]:
    library = load_portaudio()
    apis, devices = library.query_hostapis(), []
    directions: tuple[Direction, ...] = "input", "output"
    for info in library.query_devices():
        api = apis[info["hostapi"]]
        for direction in directions:
            if info[f"max_{direction}_channels"] and info["name"] != "jack":  # ALSA's slower route to JACK's devices
                kind, cable = _classify_by_name(info["name"], direction)
                device = Device(
                    index=info["index"],
                    name=info["name"],
                    api=api["name"],
                    direction=direction,
                    channels=info[f"max_{direction}_channels"],
                    sample_rate=round(info["default_samplerate"]),
                    default=api[f"default_{direction}_device"] == info["index"],
                    kind=kind,
                    cable=cable,
                    low_latency_seconds=info[f"default_low_{direction}_latency"],
                )
                devices.append(device)
    preferred_api = WASAPI if sys.platform == "win32" else apis[library.default.hostapi]["name"] if apis else ""
    return sorted(devices, key=lambda device: device.api != preferred_api)


def _classify_server_device(info: Any, direction: Direction) -> tuple[DeviceKind, str]:
    if info.name.removesuffix(".monitor") in (pulse_server.FEED_SINK, pulse_server.VIRTUAL_SOURCE):
        return "cable", pulse_server.VIRTUAL_SOURCE
    if direction == "input" and info.name.endswith(".monitor"):
        return "loopback", ""
    return _classify_by_name(f"{info.description} {info.name} {info.proplist.get('device.form_factor')}", direction)


def _list_server_devices(first_index: int) -> list[Device]:
    try:
        with pulse_server.connect_to_server() as server:
            defaults, sources, sinks = server.server_info(), server.source_list(), server.sink_list()
    except pulse_server.SoundServerError:
        return []
    groups: list[tuple[Direction, list[Any], str]] = [
        ("input", sources, defaults.default_source_name),
        ("output", sinks, defaults.default_sink_name),
    ]
    devices: list[Device] = []
    for direction, infos, default_name in groups:
        for info in infos:
            if info.name.removesuffix(".monitor") not in (pulse_server.DUMMY_SINK, pulse_server.DUMMY_SOURCE):
                kind, cable = _classify_server_device(info, direction)
                device = Device(
                    index=first_index + len(devices),
                    name=info.description,
                    api=PULSEAUDIO,
                    direction=direction,
                    channels=info.channel_count,
                    sample_rate=_SERVER_SAMPLE_RATE,
                    default=info.name == default_name,
                    kind=kind,
                    cable=cable,
                    server_name=info.name,
                )
                devices.append(device)
    return devices


def _assign_labels(devices: list[Device]) -> list[Device]:
    """Tell devices of one name apart by their server name, or else as "#1 of 2".

    Once one of the two is unplugged, "#1 of 2" matches neither, so the remaining one cannot replace it.
    """
    keys = [(strip_volatile_parts(device.name), device.api, device.direction) for device in devices]
    totals, labelled = collections.Counter(keys), []
    for index, (device, key) in enumerate(zip(devices, keys, strict=True)):
        name = key[0]
        if totals[key] > 1:
            name = device.server_name or f"{name} #{keys[: index + 1].count(key)} of {totals[key]}"
        labelled.append(dataclasses.replace(device, label=f"{name}, {device.api}"))
    return labelled


def list_devices() -> list[Device]:
    """Return every device, the preferred API's first: the sound server on Linux, WASAPI on Windows."""
    portaudio_devices = _list_portaudio_devices()
    server_devices = _list_server_devices(max((device.index for device in portaudio_devices), default=-1) + 1)
    if server_devices:
        portaudio_devices = [
            dataclasses.replace(device, kind="alias") if device.name in SERVER_ALIASES else device
            for device in portaudio_devices
        ]
    return _assign_labels(server_devices + portaudio_devices)
