"""Saves the user's F0 statistics, so that the first sentence of the next run is mapped correctly."""

import contextlib

from rtvc.core.errors import RtvcError
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.preferences import load_preferences, update_preferences

_MIN_CHANGE_OCTAVES = 0.02


class F0StatisticsWriter:
    """Writes during the session, so that nothing depends on how it ends, but only after an audible change."""

    def __init__(self, saved: LogF0Statistics | None) -> None:
        self._saved = saved

    def write_if_changed(self, statistics: LogF0Statistics | None) -> None:
        """None deletes the saved statistics. Unreadable or unwritable preferences are left as they are."""
        if (saved := self._saved) and statistics:
            changes = statistics.mean - saved.mean, statistics.standard_deviation - saved.standard_deviation
            if max(map(abs, changes)) < _MIN_CHANGE_OCTAVES:
                return
        elif saved is statistics:
            return
        self._saved = statistics
        if not load_preferences().warning:
            with contextlib.suppress(RtvcError), update_preferences() as preferences:
                preferences.f0_statistics = statistics
