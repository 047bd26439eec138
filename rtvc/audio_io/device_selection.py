"""Resolves a user's device name or number."""

import os

from rtvc.audio_io.devices import PULSEAUDIO, SERVER_ALIASES, Device, Direction, strip_volatile_parts
from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import fold_name

_SERVER_VARIABLES = {"input": "PULSE_SOURCE", "output": "PULSE_SINK"}
_MME_NAME_LENGTH = 31


class MissingDeviceError(RtvcError):
    """A device is not connected now, and may be later."""


def format_labels(devices: list[Device]) -> str:
    return "; ".join(f"'{device.label}'" for device in devices if device.kind != "alias")


def _match_devices(devices: list[Device], requested_device: str) -> list[Device]:
    """Return the matches of the most specific rule that has any."""
    text = fold_name(requested_device)
    name_part, _, api_part = text.rpartition(", ")

    def get_exact_names(device: Device) -> list[str]:
        names = [device.name, device.server_name]
        return [str(device.index), device.label, *names, *(f"{name}, {device.api}" for name in names)]

    def matches_partially(device: Device) -> bool:
        name = fold_name(device.name)
        if name_part and api_part in fold_name(device.api):
            return name_part in name or (len(name) == _MME_NAME_LENGTH and name_part.startswith(name))
        return text in fold_name(f"{device.name}, {device.api}") or text in fold_name(device.server_name)

    # Part of a label does not count: "Microphone, Core Audio" must not match "Webcam Microphone, Core Audio".
    allows_partial_match = not text.isdigit() and api_part != fold_name(devices[0].api)
    return (
        [device for device in devices if text in map(fold_name, get_exact_names(device))]
        or [device for device in devices if strip_volatile_parts(text) == fold_name(device.label)]
        or [device for device in devices if allows_partial_match and matches_partially(device)]
    )


def find_requested_device(devices: list[Device], direction: Direction, requested_device: str | None) -> Device | None:
    """Find a device by number, label or part of its name, in the first API that has a match.

    Return None if `requested_device` is None or stands for the sound server's default.
    """
    has_server = any(device.api == PULSEAUDIO for device in devices)
    if has_server and (requested_device or "default").casefold().removesuffix(", alsa") in SERVER_ALIASES:
        requested_device = os.environ.get(_SERVER_VARIABLES[direction]) or None
    if requested_device is None:
        return None
    if not (devices := [device for device in devices if device.direction == direction]):
        raise MissingDeviceError(f"no {direction} device was found, so no '{requested_device}'. Plug it in.")
    if not (matches := _match_devices(devices, requested_device)):
        choices = format_labels(devices)
        raise MissingDeviceError(f"no {direction} devices match '{requested_device}'. Choose one of: {choices}.")
    if len(matches := [device for device in matches if device.api == matches[0].api]) > 1:
        choices = format_labels(matches)
        raise RtvcError(f"several {direction} devices match '{requested_device}'. Choose one of: {choices}.")
    return None if matches[0].kind == "alias" else matches[0]


def list_default_candidates(devices: list[Device], direction: Direction) -> list[Device]:
    """Return the preferred API's physical devices, the default first. No monitor or virtual cable is among them."""
    if any(device.api == PULSEAUDIO for device in devices):  # the server holds the hardware that ALSA also lists
        devices = [device for device in devices if device.api == PULSEAUDIO]
    devices = [device for device in devices if device.direction == direction]
    candidates = [d for d in devices if d.api == devices[0].api and d.kind in ("hardware", "webcam")]
    return sorted(candidates, key=lambda device: (not device.default, device.kind == "webcam"))


def create_no_device_error(direction: Direction) -> MissingDeviceError:
    description = "microphone" if direction == "input" else "audio output"
    return MissingDeviceError(f"no {description} was found. Plug one in, or hear rtvc without one: rtvc demo")


def choose_device(devices: list[Device], direction: Direction, requested_device: str | None) -> Device:
    """Return the requested device, or else the system's default physical device."""
    if device := find_requested_device(devices, direction, requested_device):
        return device
    if candidates := list_default_candidates(devices, direction):
        return candidates[0]
    raise create_no_device_error(direction)
