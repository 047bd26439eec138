"""The cache of compiled kernels. A file's name is a hash of everything that its machine code depends on."""

import contextlib
import functools
import hashlib
import importlib.util
import marshal
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import platformdirs

from rtvc.dsp.compilation.loader import ObjectFile, get_host_cpu
from rtvc.dsp.compilation.signature import ValueType

MAX_UNUSED_SECONDS = 30 * 24 * 3600


def _hash_text(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _hash_toolchain() -> str:
    specs = map(importlib.util.find_spec, ("numba", "llvmlite", "rocket_fft"))  # importing them would take a second
    version_paths = [Path(spec.origin).with_name("_version.py") for spec in specs if spec and spec.origin]
    sources = [path.read_bytes() for path in (*sorted(Path(__file__).parent.glob("*.py")), *version_paths)]
    return _hash_text(sources, version_paths, sys.version, np.__version__, get_host_cpu())


@functools.cache
def _inspect_function(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """Return a hash of the bytecode and of the constants that it names, and the functions that it names."""
    callees, namespace = [], function.__globals__

    def describe(value: Any, attribute_names: tuple[str, ...] = ()) -> object:
        """The result's repr is the same in every process."""
        if isinstance(value, CodeType):
            items = *value.co_consts, *(namespace[name] for name in value.co_names if name in namespace)
            return value.co_code, value.co_names, [describe(item, value.co_names) for item in items]
        if isinstance(value, ModuleType):
            attributes = vars(value) if value.__name__.startswith("rtvc.") else {}
            return value.__name__, [describe(attributes[name]) for name in attribute_names if name in attributes]
        if isinstance(callee := getattr(value, "__wrapped__", value), FunctionType):
            callees.append(callee)
            return callee.__qualname__
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return list(map(describe, value))
        return sorted(map(repr, value)) if isinstance(value, frozenset) else (value, getattr(value, "_fields", None))

    return _hash_text(describe(function.__code__), function.__defaults__), callees


def list_dependencies(function: FunctionType) -> list[FunctionType]:
    """Return `function` and every function that numba may inline into it."""
    functions = [function]
    for caller in functions:
        functions.extend(callee for callee in _inspect_function(caller)[1] if callee not in functions)
    return functions


def compute_cache_key(function: FunctionType, signature: ValueType) -> str:
    hashes = [_inspect_function(dependency)[0] for dependency in list_dependencies(function)]
    return f"{function.__name__}_{_hash_text(_hash_toolchain(), hashes, signature)}"


def _iterate_cache_roots() -> Iterator[Path]:
    if configured_root := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(configured_root, "rtvc")
    yield platformdirs.user_cache_path("rtvc", appauthor=False)
    with contextlib.suppress(OSError):
        user_id = os.getuid() if hasattr(os, "getuid") else None  # on Windows the temporary directory is per user
        root = Path(tempfile.gettempdir(), f"rtvc-cache-{user_id}")
        root.mkdir(0o700, exist_ok=True)
        status = root.lstat()
        # The cache holds executable code, so no other user may be able to write to it.
        if user_id is None or (stat.S_ISDIR(status.st_mode) and status.st_uid == user_id and not status.st_mode & 0o22):
            yield root


@functools.cache
def get_cache_directory() -> Path | None:
    """Return the first writable directory, or None."""
    for root in _iterate_cache_roots():
        with contextlib.suppress(OSError):
            (directory := root / "kernels").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def remove_unused_files() -> None:
    if directory := get_cache_directory():
        for path in directory.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > MAX_UNUSED_SECONDS:
                    path.unlink()


def read_object_file(key: str) -> ObjectFile | None:
    """Return None if the file is missing or damaged."""
    if directory := get_cache_directory():
        with contextlib.suppress(OSError):
            data = (directory / key).read_bytes()
            if data[:32] == hashlib.sha256(data[32:]).digest():
                os.utime(directory / key)
                return ObjectFile(*marshal.loads(data[32:]))
    return None


def write_object_file(key: str, object_file: ObjectFile) -> None:
    if directory := get_cache_directory():
        data = marshal.dumps(tuple(object_file))
        with contextlib.suppress(OSError):  # a full disk costs only a later recompilation
            (directory / key).write_bytes(hashlib.sha256(data).digest() + data)
