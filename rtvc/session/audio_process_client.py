"""The supervisor's handle on one audio process."""

import contextlib
import threading
from collections.abc import Iterator

from rtvc.core.child_process import ChildProcess
from rtvc.engine.audio_process import run_audio_process
from rtvc.engine.messages import DesiredState, Failed, Progress, SetReportInterval, Started, VoiceLoaded

_POLL_SECONDS = 0.15  # longer than any report interval, so that a running session wakes only for messages
_START_TIMEOUT_SECONDS = 300  # includes compiling the kernels
_MESSAGE_TIMEOUT_SECONDS = 10
_EXIT_TIMEOUT_SECONDS = 1


class AudioProcessClient:
    def __init__(self, state: DesiredState, pinned_devices: dict[str, str]) -> None:
        """Start the process. `pinned_devices` maps a role to the identifier of the only device that may fill it."""
        self._child = ChildProcess(run_audio_process, state, pinned_devices)
        self._connection, self._has_started = self._child.connection, False

    def send(self, message: DesiredState | SetReportInterval) -> None:
        with contextlib.suppress(OSError):  # `receive_messages` reports a dead process
            self._connection.send(message)

    def receive_messages(self, cancel: threading.Event) -> Iterator[Started | Progress | VoiceLoaded | Failed]:
        """Yield messages until `cancel` is set. A process that dies or hangs yields a final `Failed`."""
        silent_seconds = 0.0  # counted in polls, so that a system suspend is not a timeout
        try:
            while not cancel.is_set():
                if self._connection.poll(_POLL_SECONDS):
                    silent_seconds, message = 0.0, self._connection.recv()
                    self._has_started |= isinstance(message, Started)
                    yield message
                    continue
                silent_seconds += _POLL_SECONDS
                if silent_seconds > (_MESSAGE_TIMEOUT_SECONDS if self._has_started else _START_TIMEOUT_SECONDS):
                    yield Failed("the audio driver does not answer.", "error")
                    return
        except EOFError, OSError:
            if not cancel.wait(0.1):  # a signal to the process group reaches the child first
                yield Failed("the audio process died.", "crash")

    def close(self) -> None:
        """Close the pipe, at which the process fades out and exits. Kill it if it does not."""
        self._connection.close()
        self._child.kill(grace_seconds=_EXIT_TIMEOUT_SECONDS if self._has_started else 0)
