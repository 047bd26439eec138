"""Decodes the user's voices ahead of time in a low-priority process, so that switching to one is fast."""

import contextlib
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from rtvc.core.child_process import ChildProcess
from rtvc.core.errors import RtvcError
from rtvc.voice.blend_syntax import list_voice_names
from rtvc.voice.cache_directory import select_cacheable_voices
from rtvc.voice.library import find_voice, list_named_voices


def _write_copies(connection: Connection, cache_paths: dict[Path, Path]) -> None:
    from rtvc.engine.decoded_voices import write_decoded_voices  # loads the converter, which the session does not need

    write_decoded_voices(cache_paths)


def _run_writer_process(cache_paths: dict[Path, Path]) -> None:
    with contextlib.suppress(OSError), ChildProcess(_write_copies, cache_paths, low_priority=True) as child:
        child.process.join()


class VoiceCacheWriter:
    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._attempted_paths: set[Path] = set()

    def write_missing_copies(self, current_voice: str) -> None:
        """Start a process if `current_voice` or a named voice has no copy, and none has been attempted."""
        if self._thread and self._thread.is_alive():
            return
        with contextlib.suppress(RtvcError, OSError):
            current_paths = map(find_voice, list_voice_names(current_voice))
            cache_paths = select_cacheable_voices([*current_paths, *reversed(list_named_voices().values())])
            if missing_paths := {path for path in cache_paths.values() if not path.exists()} - self._attempted_paths:
                self._attempted_paths |= missing_paths
                self._thread = threading.Thread(target=_run_writer_process, args=[cache_paths], daemon=True)
                self._thread.start()
