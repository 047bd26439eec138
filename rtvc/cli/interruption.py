"""Ending a command promptly and cleanly on Ctrl-C, SIGTERM or SIGHUP."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

INTERRUPTED_STATUS = 130
_CLEANUP_SECONDS = 2.0  # further signals are ignored for this long, so that they cannot abort the clean-up


class InterruptHandler:
    """Turns the termination signals into KeyboardInterrupt."""

    def __init__(self) -> None:
        self.has_started = False  # whether the command may have something to clean up
        self.interrupt_time: float | None = None

    def _handle_signal(self, *_: object) -> None:
        if not self.has_started:  # an exception inside an import can be swallowed, or turned into ImportError
            os._exit(INTERRUPTED_STATUS)
        if self.interrupt_time is None or time.monotonic() - self.interrupt_time > _CLEANUP_SECONDS:
            self.interrupt_time = time.monotonic()
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def install(self) -> Iterator[None]:
        """A signal that the parent ignores, as nohup and a background job do, stays ignored."""
        with contextlib.ExitStack() as stack:
            for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
                number = getattr(signal, name, None)
                if number and signal.getsignal(number) != signal.SIG_IGN:
                    with contextlib.suppress(ValueError):  # outside the main thread
                        stack.callback(signal.signal, number, signal.signal(number, self._handle_signal))
            yield


def exit_without_waiting(status: int) -> NoReturn:
    """Exit although worker threads are still computing, after deleting their unfinished files."""
    from rtvc.core.safe_write import discard_unfinished_files

    discard_unfinished_files()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)


def call_interruptibly[T](function: Callable[[], T]) -> T:
    """Call `function` in another thread, so that a signal is handled at once even during a long compiled call."""
    results: list[T] = []
    errors: list[BaseException] = []
    finished = threading.Event()

    def call() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)
        finished.set()

    threading.Thread(target=call, daemon=True).start()
    while not finished.wait(0.1):  # on Windows, a wait without a timeout cannot be interrupted
        pass
    if errors:
        raise errors[0]
    return results[0]
