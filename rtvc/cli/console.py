"""Tables and progress bars. Names are shown literally, never as markup or control sequences."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator

from rtvc.cli.main import print_error
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.core.text import make_printable


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(make_printable, headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(make_printable, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def require_matplotlib(flag: str) -> None:
    if not importlib.util.find_spec("matplotlib"):
        raise RtvcError(f"{flag} needs matplotlib. Install rtvc with its plot extra, or: pip install matplotlib")


class TerminalReporter(ProgressReporter):
    """Prints each problem on stderr and continues."""

    def __init__(self, update_bar: Callable[[float], None] | None = None) -> None:
        self._update_bar = update_bar
        self.file_errors: list[RtvcError] = []

    def report_progress(self, fraction: float) -> None:
        if self._update_bar:
            self._update_bar(fraction)

    def report_skipped(self, reason: str) -> None:
        print_error(f"{reason}; left out.")

    def report_notice(self, message: str) -> None:
        print_error(message)

    def report_file_error(self, error: RtvcError) -> None:
        self.file_errors.append(error)
        print_error(error)


@contextlib.contextmanager
def show_progress(description: str, *, enabled: bool = True) -> Iterator[TerminalReporter]:
    """Yield a reporter, with a progress bar if stderr is a terminal."""
    if not enabled or not sys.stderr.isatty():
        yield TerminalReporter()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield TerminalReporter(lambda fraction: bar.update(task, total=1, completed=fraction))
