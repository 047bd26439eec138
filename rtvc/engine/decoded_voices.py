"""Stores loaded voices with their search index, which then load in milliseconds.

A copy is a checksum, the offset of a pickle, the pickle's arrays, and the pickle. Like the compiled kernels, copies
are trusted because they are in the user's own cache directory. They are mapped, since allocating their size alone
can take 50 ms.
"""

import contextlib
import ctypes
import mmap
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtvc.conversion.solver_factory import preload_voice
from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import write_atomically
from rtvc.voice.cache_directory import (
    MAX_CACHE_BYTES,
    get_cache_directory,
    get_cache_path,
    remove_cached_copies,
    trim_cache,
)
from rtvc.voice.model import Voice, load_voice

_ALIGNMENT = 64
_MIN_FREE_DISK_BYTES = 4 * MAX_CACHE_BYTES


def _decode_voice(path: Path) -> Voice:
    voice = load_voice(path)
    preload_voice(voice)
    return voice


def _compute_checksum(words: NDArray[np.uint64]) -> np.uint64:
    """A CRC would take as long as reading the file. The length is included, so that zeros do not pass."""
    return np.uint64((int(words[1:].sum()) + len(words)) % 2**64)


def _serialize_voice(voice: Voice) -> bytearray:
    data, buffers, ranges = bytearray(_ALIGNMENT), list[pickle.PickleBuffer](), []
    pickled_voice = pickle.dumps(voice, protocol=5, buffer_callback=buffers.append)
    for buffer in buffers:
        ranges.append((len(data), len(data) + len(buffer.raw())))
        data += buffer.raw()
        data += bytes(-len(data) % _ALIGNMENT)
    pickle_offset = len(data)
    data += pickle.dumps((pickled_voice, ranges))
    data += bytes(-len(data) % _ALIGNMENT)
    words = np.frombuffer(data, np.uint64)
    words[1] = pickle_offset
    words[0] = _compute_checksum(words)
    return data


def _map_copy(cache_path: Path) -> Voice:
    with open(cache_path, "rb") as file:
        words = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint64)
    if words[0] != _compute_checksum(words):  # also reads every page, so that the worker faults on none
        raise ValueError(f"{cache_path} has a wrong checksum")
    if sys.platform != "win32":  # keeps the pages resident, where the user's limit allows it
        ctypes.CDLL(None).mlock(ctypes.c_void_p(words.ctypes.data), ctypes.c_size_t(words.nbytes))
    data = words.data.cast("B")
    pickled_voice, ranges = pickle.loads(data[int(words[1]) :])
    voice: Voice = pickle.loads(pickled_voice, buffers=[data[start:end] for start, end in ranges])
    return voice


def load_decoded_voice(path: Path) -> Voice:
    """Return the voice with its derived arrays, from its copy if that is intact."""
    with contextlib.suppress(Exception):  # unpickling fails in many ways, as after an upgrade of NumPy
        return _map_copy(get_cache_path(path))
    remove_cached_copies(path)
    return _decode_voice(path)


def write_decoded_voices(cache_paths: dict[Path, Path]) -> None:
    """Write each voice file's missing copy. A voice that is damaged or does not fit is skipped."""
    with contextlib.suppress(OSError):
        (directory := get_cache_directory()).mkdir(0o700, parents=True, exist_ok=True)
        for path, cache_path in cache_paths.items():
            if cache_path.exists() or shutil.disk_usage(directory).free < _MIN_FREE_DISK_BYTES:
                continue
            remove_cached_copies(path)
            with (
                contextlib.suppress(RtvcError, MemoryError),
                write_atomically(cache_path, private=True) as temporary_path,
            ):
                temporary_path.write_bytes(_serialize_voice(_decode_voice(path)))
            if not path.exists():  # it was deleted meanwhile
                remove_cached_copies(path)
            trim_cache(cache_paths.values())
