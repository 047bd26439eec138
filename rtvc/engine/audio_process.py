"""The entry point of the audio process."""

import contextlib
import dataclasses
import os
import sys
from multiprocessing.connection import Connection

from rtvc.audio_io.device_selection import MissingDeviceError
from rtvc.audio_io.devices import Device
from rtvc.audio_io.routing import Route, resolve_route
from rtvc.core.errors import RtvcError
from rtvc.core.garbage_collection import raise_gc_threshold
from rtvc.engine.messages import DesiredState, Failed
from rtvc.settings.schema import Settings

_GIL_SWITCH_SECONDS = 0.0001  # the longest that another thread's Python code keeps a callback from the GIL


class _RouteResolver:
    """A missing monitor does not hold up the output, except at a start without listeners, where it is an error."""

    def __init__(self, settings: Settings, pinned_devices: dict[str, str]) -> None:
        self._settings, self._pinned_devices = settings, pinned_devices

    def resolve_initial_route(self) -> Route:
        settings, pinned_devices = self._settings, self._pinned_devices
        try:
            return self._pin_route(resolve_route(settings, pinned_devices))
        except MissingDeviceError:
            if not settings.monitor or not (settings.virtual_mic or "monitor" in pinned_devices):
                raise
            return self._pin_route(resolve_route(dataclasses.replace(settings, monitor=None), pinned_devices))

    def find_monitor(self) -> Device:
        settings = dataclasses.replace(self._settings, virtual_mic=False)  # the output is pinned, and exists
        return self._pin_route(resolve_route(settings, self._pinned_devices)).devices["monitor"]

    def _pin_route(self, route: Route) -> Route:
        self._pinned_devices |= {role: device.identifier for role, device in route.devices.items()}
        return route


def run_audio_process(connection: Connection, state: DesiredState, pinned_devices: dict[str, str]) -> None:
    """Run until the supervisor closes `connection`, or send it a `Failed` and return."""
    raise_gc_threshold()
    for descriptor in (1, 2):  # drivers print from their audio threads, and a full terminal would block them
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    try:
        resolver = _RouteResolver(state.settings, pinned_devices)
        route = resolver.resolve_initial_route()
        from rtvc.engine.live_engine import (
            LiveEngine,
        )  # slow to import, which a retry for a missing device should not be

        LiveEngine(connection, state, route, resolver.find_monitor).run()
    except RtvcError as error:
        failure = Failed(str(error), "missing_device" if isinstance(error, MissingDeviceError) else "error")
    except Exception as error:
        failure = Failed(f"the engine failed ({error!r}).", "crash")
    with contextlib.suppress(OSError):
        connection.send(failure)
