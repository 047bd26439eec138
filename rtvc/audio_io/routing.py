"""Assigns a device to each role of a live session, so that no unintended signal reaches a listener."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rtvc.audio_io.device_selection import (
    MissingDeviceError,
    choose_device,
    create_no_device_error,
    find_requested_device,
    format_labels,
    list_default_candidates,
)
from rtvc.audio_io.devices import Device, list_devices
from rtvc.audio_io.pulse_server import FEED_SINK, VIRTUAL_SOURCE
from rtvc.audio_io.virtual_microphone import create_virtual_microphone
from rtvc.core.errors import RtvcError
from rtvc.core.paths import get_data_directory
from rtvc.core.safe_write import write_atomically
from rtvc.settings.schema import Settings

_INSTALL_INSTRUCTIONS = {
    "win32": "VB-CABLE. Install it from vb-audio.com/Cable, or choose another cable as the output.",
    "darwin": "BlackHole. Install it: brew install blackhole-2ch",
}


@dataclass(frozen=True)
class Route:
    devices: dict[str, Device]  # by role: "input", "output" and optionally "monitor"
    virtual_microphone_name: str | None  # the far end of the output's cable


def _get_last_microphone_path() -> Path:
    return get_data_directory() / "last-microphone.txt"


def save_last_microphone(device: Device) -> None:
    """Record the microphone that feeds the virtual microphone, for `_choose_microphone` in a later run."""
    if device.kind in ("hardware", "webcam"):
        with contextlib.suppress(RtvcError), write_atomically(_get_last_microphone_path()) as temporary_path:
            temporary_path.write_text(f"{device.identifier}\n{device.label}", encoding="utf-8")


def _load_last_microphone() -> tuple[str, str]:
    """Return its identifier and label, both empty if there is none."""
    try:
        identifier, label = _get_last_microphone_path().read_text(encoding="utf-8").split("\n")
    except OSError, ValueError:
        return "", ""
    return identifier, label


def _find_by_identifier(devices: list[Device], role: str, identifier: str) -> Device | None:
    direction = "input" if role == "input" else "output"
    return next((d for d in devices if d.direction == direction and d.identifier == identifier), None)


def _choose_microphone(devices: list[Device], *, feeds_virtual_microphone: bool) -> Device:
    """Choose an input when none is named.

    The system's default is not always the user's choice: it may be the virtual microphone itself, or whatever was
    left when the microphone was unplugged. So with listeners, the last microphone is awaited while it is absent, and
    a webcam is used only after it has been named once.
    """
    identifier, label = _load_last_microphone()
    last_device = _find_by_identifier(devices, "input", identifier)
    candidates = list_default_candidates(devices, "input")
    if feeds_virtual_microphone and identifier and not last_device:
        raise MissingDeviceError(f"the microphone '{label}' is not connected. Plug it in, or choose another input.")
    allowed = [d for d in candidates if not feeds_virtual_microphone or d.kind != "webcam" or d == last_device]
    if allowed and allowed[0].default:
        return allowed[0]
    if last_device:
        return last_device
    if len(allowed) == 1 or (allowed and not feeds_virtual_microphone):
        return allowed[0]
    if candidates:
        raise MissingDeviceError(f"the default input is not a microphone. Choose one of: {format_labels(candidates)}.")
    raise create_no_device_error("input")


def _choose_cable_output(devices: list[Device], requested_output: str | None) -> Device:
    """Return the output that feeds the virtual microphone. `requested_output` can select among cable drivers."""
    if sys.platform not in _INSTALL_INSTRUCTIONS:
        return choose_device(devices, "output", FEED_SINK)
    cables = [device for device in devices if device.direction == "output" and device.cable]
    if not cables:
        if device := find_requested_device(devices, "output", requested_output):
            return device
        raise RtvcError(f"the virtual microphone needs {_INSTALL_INSTRUCTIONS[sys.platform]}")
    with contextlib.suppress(RtvcError):
        return choose_device(cables, "output", requested_output)
    return min(cables, key=lambda device: (device.api != cables[0].api, "16ch" in device.name, device.channels))


def _choose_for_role(devices: list[Device], role: str, settings: Settings) -> Device:
    if role == "input":
        device = find_requested_device(devices, "input", settings.input)
        return device or _choose_microphone(devices, feeds_virtual_microphone=settings.virtual_mic)
    if role == "output" and settings.virtual_mic:
        return _choose_cable_output(devices, settings.output)
    return choose_device(devices, "output", getattr(settings, role))


def resolve_route(settings: Settings, pinned_devices: Mapping[str, str], *, allow_loop: bool = False) -> Route:
    """Choose the devices, creating the virtual microphone if `settings` ask for it.

    `pinned_devices` maps a role to the identifier of the only device that may fill it. Unless `allow_loop`, an input
    that would record rtvc's own output is refused.
    """
    if settings.virtual_mic:
        create_virtual_microphone()
    devices, chosen = list_devices(), {}
    for role in ("input", "output", "monitor") if settings.monitor else ("input", "output"):
        if role not in pinned_devices:
            chosen[role] = _choose_for_role(devices, role, settings)
        elif device := _find_by_identifier(devices, role, pinned_devices[role]):
            chosen[role] = device
        else:
            raise MissingDeviceError(f"the {role} device '{pinned_devices[role]}' is not connected.")
    source, output, *monitors = chosen.values()
    for sink in [] if allow_loop else [output, *monitors]:
        if (source.cable and source.cable == sink.cable) or source.server_name == f"{sink.server_name}.monitor":
            raise RtvcError(
                f"the input '{source.name}' records rtvc's own output. Choose your microphone as the input."
            )
    far_ends = [d for d in devices if d.direction == "input" and output.cable and d.cable == output.cable]
    return Route(chosen, next((d.name for d in far_ends if d.server_name in ("", VIRTUAL_SOURCE)), None))
