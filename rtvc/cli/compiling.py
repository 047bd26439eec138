"""Telling the user why the first run is slow."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from rtvc.cli.main import COMPILING_MESSAGE
from rtvc.dsp.jit import WORKER_POOL


@contextlib.contextmanager
def report_compilation() -> Iterator[None]:
    """In this context, the first kernel that is not cached prints a message."""
    previous_callback = WORKER_POOL.on_compile
    WORKER_POOL.on_compile = functools.cache(lambda: print(COMPILING_MESSAGE, file=sys.stderr, flush=True))
    try:
        yield
    finally:
        WORKER_POOL.on_compile = previous_callback
