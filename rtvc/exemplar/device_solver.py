"""A dictionary on a torch device, shared by many streams whose frames are solved in batches."""

import itertools
import threading
from collections import deque
from dataclasses import dataclass

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.exemplar.device_step import DeviceStep
from rtvc.exemplar.devices import can_use_triton
from rtvc.exemplar.dictionary import Dictionary
from rtvc.exemplar.solver import Activations, SolverSettings, allocate_activations
from rtvc.exemplar.torch_solver import TorchDenseStep, TorchPrunedStep

_MAX_DENSE_BATCH_SIZE = 64
_MAX_DENSE_BATCH_WEIGHTS = 2**22


def create_device_step(
    dictionary: Dictionary, settings: SolverSettings, *, device: str, stream_count: int = 1
) -> DeviceStep:
    """Return the Triton step where it can run, and otherwise the torch step."""
    is_dense = settings.kind == "dense"
    dense_batch_size = min(max(_MAX_DENSE_BATCH_WEIGHTS // len(dictionary.frames), 1), _MAX_DENSE_BATCH_SIZE)
    batch_size = dense_batch_size if is_dense else stream_count
    if can_use_triton(device):
        from rtvc.exemplar.triton_solver import TritonDenseStep, TritonPrunedStep

        triton_step = TritonDenseStep if is_dense else TritonPrunedStep
        if triton_step.fits_in_registers(dictionary, settings):
            return triton_step(dictionary, settings, device=device, batch_size=batch_size)
    torch_step = TorchDenseStep if is_dense else TorchPrunedStep
    return torch_step(dictionary, settings, device=device, batch_size=batch_size)


@dataclass
class _Request:
    windows: Floats
    state: Floats
    result: Activations
    is_solved: bool = False


class DeviceSolver:
    """Any thread may call `solve`. Calls that arrive while the device is busy share its next steps."""

    def __init__(self, step: DeviceStep) -> None:
        self._step, self._step_lock = step, threading.Lock()
        self._pending: deque[_Request] = deque()

    def create_state(self) -> Floats:
        """Return the warm-start state of a new stream."""
        return np.zeros(self._step.states.shape[1:], np.float32)

    def solve(self, windows: Floats, state: Floats) -> Activations:
        """Solve consecutive windows of one stream and update its `state`. Raises RuntimeError if the device fails."""
        result = allocate_activations(windows, self._step.shape.slot_count)
        self._pending.append(request := _Request(windows, state, result))
        with self._step_lock:
            if not request.is_solved:
                self._solve_requests([self._pending.popleft() for _ in range(len(self._pending))])
        if not request.is_solved:
            raise RuntimeError("the batch that contained these frames failed")
        return result

    def _solve_requests(self, requests: list[_Request]) -> None:
        if self._step.shape.successor_count:  # each frame needs the state that the previous one produced
            frame_count = max((len(request.windows) for request in requests), default=0)
            rounds = [[(r, frame) for r in requests if frame < len(r.windows)] for frame in range(frame_count)]
        else:
            rounds = [[(r, frame) for r in requests for frame in range(len(r.windows))]]
        for independent_frames in rounds:
            for batch in itertools.batched(independent_frames, self._step.shape.batch_size):
                self._solve_batch(batch)
        for request in requests:
            request.is_solved = True

    def _solve_batch(self, batch: tuple[tuple[_Request, int], ...]) -> None:
        step = self._step
        for batch_row, (request, frame) in enumerate(batch):
            step.windows[batch_row], step.states[batch_row] = request.windows[frame], request.state
        step.run(len(batch))
        for batch_row, (request, frame) in enumerate(batch):
            request.state[:] = step.next_states[batch_row]
            request.result.rows[frame] = step.activations.rows[batch_row]
            request.result.weights[frame] = step.activations.weights[batch_row]
            request.result.reconstructions[frame] = step.activations.reconstructions[batch_row]
