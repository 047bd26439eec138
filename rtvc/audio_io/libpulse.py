"""ctypes declarations for the part of libpulse that a stream needs. The names are those of its headers."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_void_p
from typing import Any

CONTEXT_NOAUTOSPAWN = 1
CONTEXT_READY, STREAM_READY = 4, 2
STREAM_AUTO_TIMING_UPDATE, STREAM_DONT_MOVE, STREAM_EARLY_REQUESTS = 0x8, 0x200, 0x4000
SAMPLE_FLOAT32LE = 5
CHANNEL_MAP_ALSA = 1
SERVER_DEFAULT = 2**32 - 1  # in a buffer attribute

NotifyCallback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)  # stream, userdata
RequestCallback = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)  # stream, byte count, userdata


class SampleSpec(ctypes.Structure):
    _fields_ = (("format", c_int), ("rate", c_uint32), ("channels", c_uint8))


class ChannelMap(ctypes.Structure):
    _fields_ = (("channels", c_uint8), ("map", c_int * 32))


class BufferAttributes(ctypes.Structure):
    _fields_ = tuple((name, c_uint32) for name in ("maxlength", "tlength", "prebuf", "minreq", "fragsize"))


# The result type, then the argument types.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "mainloop_new": (c_void_p,),
    "mainloop_get_api": (c_void_p, c_void_p),
    "mainloop_iterate": (c_int, c_void_p, c_int, c_void_p),
    "mainloop_run": (c_int, c_void_p, c_void_p),
    "mainloop_quit": (None, c_void_p, c_int),
    "mainloop_free": (None, c_void_p),
    "context_new": (c_void_p, c_void_p, c_char_p),
    "context_connect": (c_int, c_void_p, c_char_p, c_int, c_void_p),
    "context_get_state": (c_int, c_void_p),
    "context_errno": (c_int, c_void_p),
    "context_disconnect": (None, c_void_p),
    "context_unref": (None, c_void_p),
    "strerror": (c_char_p, c_int),
    "proplist_from_string": (c_void_p, c_char_p),
    "proplist_free": (None, c_void_p),
    "channel_map_init_extend": (c_void_p, c_void_p, c_uint32, c_int),
    "stream_new_with_proplist": (c_void_p, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p),
    "stream_connect_record": (c_int, c_void_p, c_char_p, c_void_p, c_int),
    "stream_connect_playback": (c_int, c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_void_p),
    "stream_get_state": (c_int, c_void_p),
    "stream_get_device_name": (c_char_p, c_void_p),
    "stream_get_latency": (c_int, c_void_p, c_void_p, c_void_p),
    "stream_writable_size": (c_size_t, c_void_p),
    "stream_peek": (c_int, c_void_p, c_void_p, c_void_p),
    "stream_drop": (c_int, c_void_p),
    "stream_write": (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_int64, c_int),
    "stream_unref": (None, c_void_p),
} | {
    f"stream_set_{event}_callback": (None, c_void_p, c_void_p, c_void_p)
    for event in ("state", "moved", "read", "write", "underflow", "latency_update")
}
_BLOCKING_FUNCTIONS = "mainloop_iterate", "mainloop_run"


@functools.cache
def load_libpulse() -> Any:
    """Return the library. Only its blocking functions release the GIL, so a callback never waits to regain it."""
    library, releasing_library = ctypes.PyDLL("libpulse.so.0"), ctypes.CDLL("libpulse.so.0")
    for name, (result_type, *argument_types) in _SIGNATURES.items():
        function = getattr(releasing_library if name in _BLOCKING_FUNCTIONS else library, f"pa_{name}")
        function.restype, function.argtypes = result_type, argument_types
        setattr(library, name, function)
    return library
