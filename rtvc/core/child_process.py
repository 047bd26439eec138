"""Running a function in a spawned process that is connected to its parent by a pipe."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

_NICE_INCREMENT = 5  # at a lower priority, a game would starve the process
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000


def lower_process_priority() -> None:
    """Make this process yield the CPU to the audio process and to the user's other programs."""
    if sys.platform == "win32":
        import ctypes

        current_process = ctypes.c_void_p(-1)  # the pseudo-handle that GetCurrentProcess returns
        ctypes.windll.kernel32.SetPriorityClass(current_process, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        with contextlib.suppress(OSError):
            os.nice(_NICE_INCREMENT)


@contextlib.contextmanager
def _block_sigint() -> Iterator[None]:
    """A child inherits the signal mask, so Ctrl-C cannot raise a traceback while its interpreter starts."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_child(connection: Connection, pickled_target: bytes, arguments: tuple[Any, ...], low_priority: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the parent handles it
    if low_priority:
        lower_process_priority()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    target = pickle.loads(pickled_target)  # imports the target's module, after the priority is set
    with contextlib.suppress(BrokenPipeError):
        target(connection, *arguments)
    os._exit(0)  # interpreter shutdown is slow, and can block in PortAudio


class ChildProcess:
    """Starts `target(connection, *arguments)`, a module-level function, in a new interpreter.

    `connection` is the parent's end of a duplex pipe; `recv` raises EOFError once the child has ended. The child
    ignores Ctrl-C and exits when its parent does, even after SIGKILL. As a context manager, it is killed on exit.
    """

    def __init__(self, target: Callable[..., object], *arguments: Any, low_priority: bool = False) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        child_arguments = child_connection, pickle.dumps(target), arguments, low_priority
        self.process = context.Process(target=_run_child, args=child_arguments, daemon=True)
        with child_connection, _block_sigint():
            self.process.start()

    def kill(self, *, grace_seconds: float = 0) -> None:
        """Wait up to `grace_seconds` for the child to end, then kill it. Another thread may be in `recv`."""
        self.process.join(grace_seconds)
        self.process.kill()
        self.process.join()

    def __enter__(self) -> "ChildProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.connection.close()
