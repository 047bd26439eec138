"""The processes that run the compiler. They start on demand and end when idle, which returns numba's memory."""

import contextlib
import os
import pickle
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, cast

from rtvc.core.module_command import build_module_command
from rtvc.dsp.compilation.loader import ObjectFile
from rtvc.dsp.compilation.signature import ValueType

_MAX_WORKER_COUNT = 4
_IDLE_TIMEOUT_SECONDS = 5.0
Request = tuple[Any, ValueType]  # a kernel and a signature


class _Worker:
    def __init__(self) -> None:
        command, environment = build_module_command("rtvc.dsp.compilation.compiler")
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)

    def compile_kernel(self, request: Request) -> ObjectFile:
        stdin, stdout = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump(request, stdin)
            stdin.flush()
            return cast(ObjectFile, pickle.load(stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            details = self._process.communicate()[1].decode(errors="replace")
            status = self._process.returncode
            raise RuntimeError(f"compiling {request[0].__name__} ended with status {status}.\n{details}") from None

    def stop(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class WorkerPool:
    def __init__(self) -> None:
        self.on_compile: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._idle_workers: list[_Worker] = []
        self._idle_timer: threading.Timer | None = None

    def _compile_kernel(self, request: Request) -> ObjectFile:
        with self._lock:
            worker = self._idle_workers.pop() if self._idle_workers else _Worker()
        try:
            object_file = worker.compile_kernel(request)
        except BaseException:
            worker.stop()
            raise
        with self._lock:
            self._idle_workers.append(worker)
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, self.stop_idle_workers)
            self._idle_timer.daemon = True
            self._idle_timer.start()
        return object_file

    def compile_kernels(self, requests: Sequence[Request]) -> list[ObjectFile]:
        """Compile on every core, up to _MAX_WORKER_COUNT. Raises RuntimeError with numba's message."""
        if requests:
            self.on_compile()
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with ThreadPoolExecutor(min(core_count, _MAX_WORKER_COUNT)) as executor:
            return list(executor.map(self._compile_kernel, requests))

    def stop_idle_workers(self) -> None:
        with self._lock:
            while self._idle_workers:
                self._idle_workers.pop().stop()
