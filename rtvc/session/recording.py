"""Records a session's output, across restarts of the audio process and changes of sample rate."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from rtvc.audio_io.wav_recorder import WavRecorder
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError

if TYPE_CHECKING:
    from rtvc.dsp.resampling import Resampler

_DEFAULT_SAMPLE_RATE = 48_000


class SessionRecorder:
    """Thread-safe. `last_path` is the most recently finished recording."""

    def __init__(self) -> None:
        self.last_path: Path | None = None
        self._lock = threading.RLock()
        self._wav: WavRecorder | None = None
        self._resampler: Resampler | None = None
        self._stream_rate = _DEFAULT_SAMPLE_RATE

    @property
    def path(self) -> Path | None:
        """The file being written."""
        return wav.path if (wav := self._wav) else None

    def start(self, path: Path) -> None:
        """Finish any current recording and begin one at `path`. On RtvcError the current recording continues."""
        with self._lock:
            wav = WavRecorder(path, self._stream_rate)
            self.stop()
            self._wav, self._resampler = wav, None

    def stop(self) -> Path | None:
        """Finish the current recording and return its path."""
        with self._lock:
            if not (wav := self._wav):
                return None
            wav.close()
            self._wav, self.last_path = None, wav.path
            return wav.path

    def write(self, samples: Floats, sample_rate: int) -> None:
        """Append to the current recording, if any. The first block sets its rate. RtvcError ends it."""
        with self._lock:
            if sample_rate != self._stream_rate:
                self._stream_rate, self._resampler = sample_rate, None
            if not (wav := self._wav):
                return
            if not wav.sample_count and not self._resampler:
                wav.sample_rate = sample_rate
            if sample_rate != wav.sample_rate and not self._resampler:
                from rtvc.dsp.resampling import Resampler  # loads LLVM, which takes 40 MB

                self._resampler = Resampler(sample_rate, wav.sample_rate, adjustable=True)  # compiles no kernel
            try:
                wav.write(self._resampler.process(samples) if self._resampler else samples)
            except RtvcError:
                self.stop()
                raise
