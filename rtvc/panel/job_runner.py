"""Runs a function in a low-priority child process, so that it can neither stall nor crash the panel or the audio."""

import asyncio
import pkgutil
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from rtvc.core.child_process import ChildProcess
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.core.safe_write import create_write_error


class _PipeReporter(ProgressReporter):
    def __init__(self, connection: Connection) -> None:
        self._connection, self._send_lock = connection, threading.Lock()

    def send(self, kind: str, value: Any) -> None:
        with self._send_lock:
            self._connection.send((kind, value))

    def report_progress(self, fraction: float) -> None:
        self.send("progress", fraction)

    def report_skipped(self, reason: str) -> None:
        self.send("note", f"{reason}; left out.")

    def report_notice(self, message: str) -> None:
        self.send("note", message)

    def report_file_error(self, error: RtvcError) -> None:
        self.send("note", str(error))


def _run_in_child(connection: Connection, function_name: str, arguments: tuple[Any, ...]) -> None:
    reporter = _PipeReporter(connection)
    try:
        reporter.send("result", pkgutil.resolve_name(function_name)(reporter, *arguments))
    except RtvcError as error:
        reporter.send("error", str(error))
    except OSError as error:
        reporter.send("error", str(create_write_error(error.filename or "a file", error)))


def _receive_result(
    connection: Connection, on_progress: Callable[[float], None], on_note: Callable[[str], None]
) -> Any:
    with connection:
        try:
            while True:
                match connection.recv():
                    case "progress", fraction:
                        on_progress(fraction)
                    case "note", note:
                        on_note(note)
                    case "error", message:
                        raise RtvcError(message)
                    case _, result:
                        return result
        except EOFError, OSError:
            raise RtvcError("the job's process ended unexpectedly. Check the terminal and the free memory.") from None


async def run_job(
    function_name: str,
    *arguments: Any,
    module: str = "rtvc.panel.jobs",
    on_progress: Callable[[float], None] = lambda fraction: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Any:
    """Return `module.function_name(reporter, *arguments)`. Cancelling the coroutine kills the process.

    The function is given by name, so that only the child imports its module. The callbacks run in another thread.
    """
    child = ChildProcess(_run_in_child, f"{module}:{function_name}", arguments, low_priority=True)
    try:
        return await asyncio.to_thread(_receive_result, child.connection, on_progress, on_note)
    finally:
        child.kill()
