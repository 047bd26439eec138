"""Queries a PulseAudio server, or PipeWire through its PulseAudio protocol."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from rtvc.core.errors import RtvcError

# The virtual microphone's devices; see virtual_microphone.py.
FEED_SINK, VIRTUAL_SOURCE = "rtvc_sink", "rtvc_mic"
DUMMY_SINK, DUMMY_SOURCE = "rtvc_dummy_sink", "rtvc_dummy_source"


class SoundServerError(RtvcError):
    """No sound server answers, or it failed a request."""


@contextlib.contextmanager
def connect_to_server() -> Iterator[Any]:
    """Yield a `pulsectl.Pulse` connected to the user's server. No server is started."""
    if sys.platform != "linux":
        raise SoundServerError(f"there is no PulseAudio or PipeWire on {sys.platform}.")
    try:
        import pulsectl
    except OSError:
        raise SoundServerError("libpulse is missing. Install it, on Debian with: sudo apt install libpulse0") from None
    with pulsectl.Pulse("rtvc", connect=False) as server:
        try:
            server.connect(autospawn=False)
        except pulsectl.PulseError:
            raise SoundServerError("cannot reach PulseAudio or PipeWire. Start one of them.") from None
        try:
            yield server
        except (pulsectl.PulseError, pulsectl.PulseDisconnected) as error:
            raise SoundServerError(f"the sound server failed a request ({error}). Check its log.") from None


def is_pipewire(server: Any) -> bool:
    return "PipeWire" in server.server_info().server_name
