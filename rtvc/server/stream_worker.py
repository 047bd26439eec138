"""A process that hosts `PcmStream`s, and calls their methods for the server over standard input and output."""

import os
import pickle
import signal
import struct
import sys
import threading
from typing import Any, BinaryIO

from rtvc.core.garbage_collection import freeze_gc_for_realtime
from rtvc.server.pcm_stream import BLOCKING_METHODS, PcmStream
from rtvc.server.voice_cache import VoiceCache

HEADER = struct.Struct("<I")  # the length of the pickle that follows
_GIL_SWITCH_INTERVAL_SECONDS = 0.0005  # a stream needs the GIL after every kernel, also while a voice is loading


def tune_interpreter_for_streams() -> None:
    freeze_gc_for_realtime()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)


def encode_message(message: object) -> bytes:
    data = pickle.dumps(message)
    return HEADER.pack(len(data)) + data


def _read_message(pipe: BinaryIO) -> Any:
    """Exit when the server has closed the pipe, or has died."""
    if len(header := pipe.read(HEADER.size)) < HEADER.size:
        os._exit(0)
    return pickle.loads(pipe.read(*HEADER.unpack(header)))


def _serve_requests(voices: VoiceCache, requests: BinaryIO, replies: BinaryIO) -> None:
    """A request is (its ID, a stream's ID, a method or None to close, arguments). A reply is (ID, result, error)."""
    streams, reply_lock = dict[int, PcmStream](), threading.Lock()

    def call_method(request_id: int, stream: PcmStream, method_name: str, arguments: tuple[Any, ...]) -> None:
        try:
            reply = encode_message((request_id, getattr(stream, method_name)(*arguments), None))
        except Exception as error:  # raised again in the server
            reply = encode_message((request_id, None, error))
        with reply_lock:
            replies.write(reply)
            replies.flush()

    tune_interpreter_for_streams()
    while True:
        request_id, stream_id, method_name, arguments = _read_message(requests)
        if method_name is None:
            streams.pop(stream_id, None)
            continue
        if stream_id not in streams:
            streams[stream_id] = PcmStream(voices)
        call = request_id, streams[stream_id], method_name, arguments
        if method_name in BLOCKING_METHODS:
            threading.Thread(target=call_method, args=call, daemon=True).start()
        else:
            call_method(*call)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reply_pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    _serve_requests(_read_message(sys.stdin.buffer), sys.stdin.buffer, reply_pipe)
