"""The virtual microphone on PulseAudio and PipeWire. It belongs to the sound server and outlives rtvc.

rtvc plays into a null sink, whose monitor is remapped to a source because many programs hide monitors.

Neither device may become a default by fallback. A default sink would carry desktop audio into the call. The clients of
a default source follow the default, so they would move to the real microphone when it is plugged in again. Both devices
therefore have the lowest priority, below two dummy devices that become the defaults when no hardware is left.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from rtvc.audio_io.pulse_server import (
    DUMMY_SINK,
    DUMMY_SOURCE,
    FEED_SINK,
    VIRTUAL_SOURCE,
    connect_to_server,
    is_pipewire,
)
from rtvc.core.errors import RtvcError

VIRTUAL_MICROPHONE_NAME = "rtvc"
_REMOVAL_ORDER = VIRTUAL_SOURCE, FEED_SINK, DUMMY_SOURCE, DUMMY_SINK  # PipeWire would reroute an orphaned remap


def _build_module_commands(*, pipewire: bool) -> dict[str, tuple[str, str]]:
    """Map each device's name to its module and arguments, in loading order."""

    def build_null_sink(name: str, description: str, priority: str, extra_arguments: str = "") -> tuple[str, str]:
        # With rewinds, PulseAudio's idle null sink sleeps for 2 s and loses the first words. PipeWire 1.7 rejects this.
        arguments = f"sink_name={name} rate=48000 {extra_arguments if pipewire else 'norewinds=1'}"
        return "module-null-sink", f'{arguments} sink_properties="device.description={description} {priority}"'

    if pipewire:
        lowest, second_lowest = "priority.session=-3", "priority.session=-2"
        dummy_source = build_null_sink(DUMMY_SOURCE, "No-input", second_lowest, "media.class=Audio/Source/Virtual")
    else:
        # PulseAudio derives the priority from properties (pa_device_init_priority): only class "modem" scores 0.
        lowest, second_lowest = "device.class=modem", "device.class=modem device.bus=pci"
        dummy_source = "module-null-source", f"source_name={DUMMY_SOURCE} description=No-input"
    properties = f'source_properties="device.description={VIRTUAL_MICROPHONE_NAME} {lowest}"'
    return {
        DUMMY_SINK: build_null_sink(DUMMY_SINK, "No-output", second_lowest),
        DUMMY_SOURCE: dummy_source,
        FEED_SINK: build_null_sink(FEED_SINK, "rtvc-feed", lowest),
        VIRTUAL_SOURCE: (
            "module-remap-source",
            f"source_name={VIRTUAL_SOURCE} master={FEED_SINK}.monitor {properties}",
        ),
    }


def _find_modules(server: Any) -> dict[str, int]:
    """Map the name of each of the virtual microphone's devices that exists to its module's index."""
    return {
        name: module.index
        for module in server.module_list()
        for name in _REMOVAL_ORDER
        if {f"sink_name={name}", f"source_name={name}"} & set((module.argument or "").split())
    }


@contextlib.contextmanager
def _connect_exclusively() -> Iterator[Any]:
    """Hold a lock, so that two processes cannot both load the modules. This file exists even in a read-only install."""
    import fcntl

    with open(__file__, "rb") as lock_file, connect_to_server() as server:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield server


def create_virtual_microphone() -> None:
    """Load the devices that are missing. On Windows and macOS, where a driver provides them, do nothing."""
    if sys.platform != "linux":
        return
    with _connect_exclusively() as server:
        module_indices = _find_modules(server)
        for name, command in _build_module_commands(pipewire=is_pipewire(server)).items():
            if name not in module_indices:
                server.module_load(*command)
        # The user can make the virtual microphone the default at any time, even after rtvc has exited. This module
        # would then make the next microphone that is plugged in the default, and the clients would follow to it.
        for module in server.module_list():
            if module.name == "module-switch-on-connect":
                server.module_unload(module.index)


def list_recording_clients() -> list[str] | None:
    """Return the names of the programs that record from the virtual microphone, or None if it does not exist."""
    with connect_to_server() as server:
        indices = [source.index for source in server.source_list() if source.name == VIRTUAL_SOURCE]
        streams = [stream for stream in server.source_output_list() if stream.source in indices]
    return sorted({stream.proplist.get("application.name", stream.name) for stream in streams}) if indices else None


def remove_virtual_microphone() -> None:
    """Unload its devices. Raise RtvcError while it has a client, which would move to the real microphone."""
    if clients := list_recording_clients():
        raise RtvcError(
            f"the virtual microphone is in use by {', '.join(clients)}, which would then hear your real microphone. "
            "Close the program or choose another microphone in it first."
        )
    with _connect_exclusively() as server:
        module_indices = _find_modules(server)
        for name in _REMOVAL_ORDER:
            if name in module_indices:
                server.module_unload(module_indices[name])
