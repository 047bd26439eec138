"""The terminal output of `rtvc live`: notices, and a status line that is redrawn in place."""

import contextlib
import io
import os
import shutil
import sys
import threading
import time
from typing import Any

from rtvc.cli.main import COMPILING_MESSAGE
from rtvc.cli.status import format_status_line
from rtvc.core.text import make_printable
from rtvc.session.commands import GetStatus
from rtvc.session.controller import SessionController

_REFRESH_SECONDS = 0.2
_SLOW_START_SECONDS = 3
_LOG_INTERVAL_SECONDS = 10  # between status lines when standard error is not a terminal


def write_unbuffered(text: str) -> None:
    """Write to standard error without holding its buffer's lock, on which a blocked terminal would hang the exit.

    The raw stream, unlike `os.write`, converts UTF-8 for the Windows console.
    """
    if not isinstance(sys.stderr, io.TextIOWrapper):  # as under pythonw
        return
    raw_stream: Any = getattr(sys.stderr.buffer, "raw", sys.stderr.buffer)
    data = text.encode(sys.stderr.encoding, errors="replace")
    with contextlib.suppress(OSError, ValueError):
        while data and (byte_count := raw_stream.write(data)):
            data = data[byte_count:]


def run_display(controller: SessionController, stop_event: threading.Event) -> None:
    """Print until `stop_event` is set. Run it in a daemon thread, so that a blocked terminal stalls nothing else."""

    def write_line(line: str, end: str = "\n") -> None:
        line, width = make_printable(line), shutil.get_terminal_size().columns - 1
        if is_terminal:
            line = "\r" + (line if end else line[:width]).ljust(width)
        write_unbuffered(line + end)

    is_terminal, start_time, next_log_time, explained_slow_start = os.isatty(2), time.monotonic(), 0.0, False
    while True:
        is_last_pass = stop_event.wait(_REFRESH_SECONDS)
        status, elapsed_seconds = controller.execute(GetStatus()), time.monotonic() - start_time
        for notice in controller.poll_notices():
            write_line(notice)
        if is_last_pass:
            break
        if status.state == "starting" and elapsed_seconds > _SLOW_START_SECONDS and not explained_slow_start:
            write_line(COMPILING_MESSAGE)
            explained_slow_start = True
        if status.has_meters and (is_terminal or elapsed_seconds > next_log_time):
            write_line(format_status_line(status.to_dict()), "" if is_terminal else "\n")
            next_log_time = elapsed_seconds + _LOG_INTERVAL_SECONDS
    if status.has_meters:
        write_line(f"Stopped. Delay {status.delay_ms:.0f} ms, load {status.load:.0%}, dropouts {status.dropouts}.")
