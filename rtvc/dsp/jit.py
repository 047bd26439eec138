"""Kernels: module-level functions in numba's subset of Python, compiled on their first call and cached.

Kernels allocate nothing: callers pass in the outputs, and scratch space lives in each stage's state, a named
tuple whose mutable scalars are arrays of one element. They take positional arguments and release the GIL.
"""

import atexit
import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from rtvc.dsp.compilation.cache import compute_cache_key, list_dependencies, read_object_file
from rtvc.dsp.compilation.loader import ObjectFile, load_function
from rtvc.dsp.compilation.signature import ValueType, describe_value
from rtvc.dsp.compilation.worker_pool import Request, WorkerPool

WORKER_POOL = WorkerPool()
atexit.register(WORKER_POOL.stop_idle_workers)
_load_lock, _compile_lock = threading.Lock(), threading.Lock()
_deferred_requests: ContextVar[list[Request] | None] = ContextVar("deferred_requests", default=None)


class Intrinsic:
    """Stands in kernels for the numba intrinsic that `create` returns. Only the compiler calls `create`."""

    __call__: Callable[..., Any]

    def __init__(self, create: Callable[[], Any]) -> None:
        self.__wrapped__ = create


class Kernel:
    __name__: str
    __wrapped__: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._functions: dict[ValueType, Callable[..., Any]] = {}  # replaced on each change, for other threads

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *arguments: Any) -> Any:
        if not (deferred_requests := _deferred_requests.get()):
            for function in self._functions.values():
                if (result := function(*arguments)) is not NotImplemented:
                    return result
        signature = describe_value(arguments)
        if deferred_requests or not self._load_function(signature):
            if deferred_requests is not None:
                return deferred_requests.append((self, signature))
            _compile_requests([(self, signature)])
        return self._functions[signature](*arguments)

    def _load_function(self, signature: ValueType, object_file: ObjectFile | None = None) -> bool:
        """Load `object_file`, or else the cached one. Return whether the kernel now has this signature."""
        with _load_lock:
            if signature not in self._functions:
                if not (object_file := object_file or read_object_file(compute_cache_key(self.__wrapped__, signature))):
                    return False
                self._functions = self._functions | {signature: load_function(object_file, signature)}
            return True


def _estimate_compile_cost(request: Request) -> int:
    return sum(len(function.__code__.co_code) for function in list_dependencies(request[0].__wrapped__))


def _compile_requests(requests: list[Request]) -> None:
    with _compile_lock:  # another thread may be compiling the same kernels
        missing = [(function, signature) for function, signature in requests if not function._load_function(signature)]
        missing = sorted(dict.fromkeys(missing), key=_estimate_compile_cost, reverse=True)
        for (function, signature), object_file in zip(missing, WORKER_POOL.compile_kernels(missing), strict=True):
            function._load_function(signature, object_file)


def precompile_kernels(run: Callable[[], object]) -> None:
    """Compile in parallel the kernels that `run` calls. `run` must be repeatable, and its results are invalid.

    From the first kernel that is not cached, calls are only recorded. The Python code between them then reads
    uninitialised outputs, so if it raises, `run` is repeated with the kernels that were recorded until then.
    """
    is_complete = False
    while not is_complete:
        requests: list[Request] = []
        token = _deferred_requests.set(requests)
        try:
            with np.errstate(all="ignore"):
                run()
            is_complete = True
        except Exception:
            if not requests:
                raise
        finally:
            _deferred_requests.reset(token)
        if requests:
            _compile_requests(requests)


def kernel[F: Callable[..., Any]](function: F) -> F:
    return cast(F, Kernel(function))
