"""Reporting the progress and the per-file problems of a long job."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

from rtvc.core.errors import RtvcError

_ANALYSIS_FRACTION = 0.85  # of a training run; the rest is fitting, which reports no steps
_progress_lock = threading.Lock()


class ProgressReporter:
    """A job calls `begin` and `advance`. A user interface overrides the `report_` methods, which any thread may call.

    An exception raised by `report_progress` cancels the job.
    """

    _fraction = 0.0
    _fraction_per_unit = 0.0

    def begin(self, total: float, *, final_fraction: float = _ANALYSIS_FRACTION) -> None:
        """Start counting. After `total` units, such as seconds of audio, the job is `final_fraction` complete."""
        self._fraction, self._fraction_per_unit = 0.0, final_fraction / total if total else 0.0
        self.report_progress(0.0)

    def advance(self, amount: float) -> None:
        with _progress_lock:
            self._fraction = fraction = min(self._fraction + amount * self._fraction_per_unit, 1.0)
        self.report_progress(fraction)

    def report_progress(self, fraction: float) -> None:
        """Receive the completed fraction of the job, from 0 to 1."""

    def report_skipped(self, reason: str) -> None:
        """Receive the reason why a readable recording is not used."""
        warnings.warn(f"{reason}; left out", stacklevel=2)

    def report_notice(self, message: str) -> None:
        """Receive a sentence about an event that the job recovered from."""
        warnings.warn(message, stacklevel=2)

    def report_file_error(self, error: RtvcError) -> None:
        """Receive the error of one file. Return, instead of raising, to continue without that file."""
        raise error

    @contextlib.contextmanager
    def catch_file_errors(self) -> Iterator[None]:
        """Pass an RtvcError raised in the block to `report_file_error`."""
        try:
            yield
        except RtvcError as error:
            self.report_file_error(error)


def format_duration_advice(speech_seconds: float) -> str:
    """Return a sentence that says whether more training speech would improve the voice."""
    if speech_seconds < 60:
        return "More would help a lot: aim for five minutes."
    if speech_seconds < 240:
        return "More would help a little, up to about five minutes."
    return "That is enough: more would change little."
