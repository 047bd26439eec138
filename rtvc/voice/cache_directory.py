"""Names and removes the decoded copies of voices in the user's cache directory. This module loads no voice."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import platformdirs

MAX_CACHE_BYTES = 512 * 10**6
_MAX_EXPANSION = 6  # from a typical voice file to its decoded copy
_DECODING_PACKAGES = ("dsp", "exemplar", "features", "nn", "vocoder", "voice")


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("rtvc", appauthor=False) / "voices"


def _hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@functools.cache
def _hash_decoding_code() -> str:
    root = Path(__file__).parents[1]
    paths = sorted(path for package in _DECODING_PACKAGES for path in (root / package).glob("*.py"))
    return _hash_values(sys.version, [hashlib.sha256(path.read_bytes()).digest() for path in paths])


def get_cache_path(voice_path: Path) -> Path:
    """Return the copy's path, which changes with the voice file and with the code that decodes it. Raises OSError."""
    status = voice_path.stat()
    version = _hash_values(status.st_size, status.st_mtime_ns, status.st_ctime_ns, _hash_decoding_code())
    return get_cache_directory() / f"{_hash_values(os.path.realpath(voice_path))}-{version}"


def select_cacheable_voices(voice_paths: Iterable[Path]) -> dict[Path, Path]:
    """Map as many of `voice_paths` as are expected to fit in MAX_CACHE_BYTES, in order, to their cache paths."""
    cache_paths, free_bytes = {}, MAX_CACHE_BYTES
    for path in dict.fromkeys(voice_paths):
        with contextlib.suppress(OSError):
            if (size := _MAX_EXPANSION * path.stat().st_size) <= free_bytes:
                cache_paths[path], free_bytes = get_cache_path(path), free_bytes - size
    return cache_paths


def remove_cached_copies(voice_path: Path) -> None:
    with contextlib.suppress(OSError):
        for path in get_cache_directory().glob(f"{_hash_values(os.path.realpath(voice_path))}-*"):
            path.unlink()


def trim_cache(preferred_paths: Iterable[Path]) -> None:
    """Remove copies until MAX_CACHE_BYTES remain: first those not in `preferred_paths`, and first the oldest."""
    preferred, total_bytes = set(preferred_paths), 0
    paths = get_cache_directory().glob("[!.]*")
    for path in sorted(paths, key=lambda path: (path in preferred, path.stat().st_mtime), reverse=True):
        if (total_bytes := total_bytes + path.stat().st_size) > MAX_CACHE_BYTES:
            path.unlink()
