"""Captures a clip from a running session's microphone."""

import queue
import threading

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.session.supervisor import Supervisor

_SPEECH_ONSET_TIMEOUT_SECONDS = 8
_END_PAUSE_SECONDS = 1.0
_MAX_UTTERANCE_SECONDS = 45
_BLOCK_TIMEOUT_SECONDS = 1.5
_MIN_SPEECH_POWER = 1e-6
_MIN_SPEECH_BLOCKS = 5  # fewer are a click or a breath


def _has_utterance_ended(block_powers: list[float], block_end_seconds: list[float]) -> bool:
    """A block is speech if its power is 15 dB above the noise floor and within 25 dB of the peak."""
    threshold = max(_MIN_SPEECH_POWER, 30 * float(np.percentile(block_powers, 5)), max(block_powers) / 300)
    speech_indices = np.flatnonzero(np.array(block_powers) > threshold)
    if len(speech_indices) < _MIN_SPEECH_BLOCKS:
        return block_end_seconds[-1] > _SPEECH_ONSET_TIMEOUT_SECONDS
    return block_end_seconds[-1] - block_end_seconds[int(speech_indices[-1])] > _END_PAUSE_SECONDS


def capture_input(
    supervisor: Supervisor, *, seconds: float | None = None, cancel: threading.Event | None = None
) -> tuple[Floats, int]:
    """Return the unconverted input and its sample rate: `seconds` of it, or else one utterance.

    Raise RtvcError if the microphone stops or `cancel` is set.
    """

    def enqueue_block(input_samples: Floats, output_samples: Floats, sample_rate: int) -> None:
        arrivals.put((input_samples, sample_rate))

    arrivals: queue.SimpleQueue[tuple[Floats, int]] = queue.SimpleQueue()
    blocks, block_powers, block_end_seconds = [], [], [0.0]
    supervisor.add_audio_listener(enqueue_block)
    try:
        while block_end_seconds[-1] < (seconds or _MAX_UTTERANCE_SECONDS):
            block, sample_rate = arrivals.get(timeout=_BLOCK_TIMEOUT_SECONDS)
            if cancel and cancel.is_set():
                raise RtvcError("the recording was cancelled.")
            blocks.append(block)
            block_powers.append(float(block.var()))
            block_end_seconds.append(block_end_seconds[-1] + len(block) / sample_rate)
            if not seconds and _has_utterance_ended(block_powers, block_end_seconds[1:]):
                break
    except queue.Empty:
        raise RtvcError("the microphone stopped during the recording. Check it, and record again.") from None
    finally:
        supervisor.remove_audio_listener(enqueue_block)
    return np.concatenate(blocks), sample_rate
