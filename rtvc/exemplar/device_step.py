"""One solver step for a batch of frames on a torch device: its buffers, transfers and CUDA graph.

A step keeps no state. A stream's warm-start state is an input and an output, so any frame can take any batch row.
"""

import abc
import functools
import math
import threading
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtvc.exemplar.solver import Activations

_LOADING_LOCK = threading.Lock()


class StepShape(NamedTuple):
    batch_size: int
    window_size: int
    slot_count: int
    successor_count: int  # 0 for a solver whose frames are independent


class StepInputs(NamedTuple):
    windows: Tensor  # (batch, window_size)
    states: Tensor  # (batch, 2, successors): the top rows, which float32 holds exactly below 2²⁴, and their activations
    frame_count: Tensor  # (1,): the batch rows in use


class StepOutputs(NamedTuple):
    rows: Tensor  # (batch, slots)
    weights: Tensor  # (batch, slots)
    reconstructions: Tensor  # (batch, window_size)
    states: Tensor  # (batch, 2, successors)


class TransferOptions(NamedTuple):
    """How a step runs on CUDA. With zero copy, kernels access pinned host memory directly, which only Triton's can."""

    use_graph: bool = True
    zero_copy_inputs: bool = False
    zero_copy_outputs: bool = False


@functools.cache
def _get_loading_stream() -> torch.cuda.Stream:
    """Return the one stream for uploads and graph capture. No step runs on it, so loading cannot disturb playback."""
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def _split_inputs(buffer: Tensor, shapes: list[tuple[int, ...]]) -> StepInputs:
    parts = torch.split(buffer, [math.prod(shape) for shape in shapes])
    return StepInputs(*(part.view(shape) for part, shape in zip(parts, shapes, strict=True)))


class DeviceStep(abc.ABC):
    """Fill `windows` and `states`, call `run`, then read `activations` and `next_states`. Not thread-safe."""

    def __init__(self, shape: StepShape, device: str, options: TransferOptions) -> None:
        self.shape, self._device, self._is_cuda = shape, device, device == "cuda"
        batch_size, window_size, slot_count, successor_count = shape
        window_shape, state_shape = (batch_size, window_size), (batch_size, 2, successor_count)
        input_shapes: list[tuple[int, ...]] = [window_shape, state_shape, (1,)]
        # The inputs share one buffer, so that one transfer moves them all.
        self._host_input = self._allocate_host((sum(map(math.prod, input_shapes)),))
        self._host_outputs = StepOutputs(
            self._allocate_host((batch_size, slot_count), torch.int64),
            self._allocate_host((batch_size, slot_count)),
            self._allocate_host(window_shape),
            self._allocate_host(state_shape),
        )
        self.windows, self.states, self._frame_count = map(Tensor.numpy, _split_inputs(self._host_input, input_shapes))
        rows, weights, reconstructions, self.next_states = map(Tensor.numpy, self._host_outputs)
        self.activations = Activations(rows, weights, reconstructions)
        self._device_input = self._host_input if options.zero_copy_inputs else self._host_input.to(device)
        self._inputs, self._outputs = _split_inputs(self._device_input, input_shapes), self._host_outputs
        if not options.zero_copy_outputs:
            self._outputs = StepOutputs(*(torch.zeros_like(tensor, device=device) for tensor in self._host_outputs))
        self._graph: torch.cuda.CUDAGraph | None = None
        if self._is_cuda:
            self.run(0)  # compiles the kernels and initialises the libraries, which must precede a capture
            self._graph = self._capture_graph() if options.use_graph else None
            self.run(0)

    @abc.abstractmethod
    def _launch(self, inputs: StepInputs, outputs: StepOutputs) -> None:
        """Enqueue the computation, without synchronising and with shapes that do not depend on the data."""

    def _allocate_host(self, shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, pin_memory=self._is_cuda)

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        # torch.cuda.graph would synchronise the device and empty the allocator's cache, stalling the voice that is
        # playing. The relaxed mode lets any thread step or free another solver during the capture.
        graph = torch.cuda.CUDAGraph()
        with _LOADING_LOCK, torch.cuda.stream(_get_loading_stream()):
            graph.capture_begin(capture_error_mode="relaxed")
            try:
                self._launch(self._inputs, self._outputs)
            finally:
                graph.capture_end()
        return graph

    def run(self, frame_count: int) -> None:
        """Solve the first `frame_count` batch rows, and wait until their results are in host memory."""
        self._frame_count[0] = frame_count
        if self._device_input is not self._host_input:
            self._device_input.copy_(self._host_input, non_blocking=self._is_cuda)
        if self._graph:
            self._graph.replay()
        else:
            self._launch(self._inputs, self._outputs)
        if self._outputs is not self._host_outputs:
            for host_tensor, device_tensor in zip(self._host_outputs, self._outputs, strict=True):
                host_tensor[:frame_count].copy_(device_tensor[:frame_count], non_blocking=self._is_cuda)
        if self._is_cuda:
            torch.cuda.current_stream().synchronize()


def upload_arrays(device: str, *arrays: np.ndarray) -> list[Tensor]:
    """Copy arrays to a device, without delaying the steps of other solvers."""
    tensors = [torch.from_numpy(np.require(array, requirements=["C", "W"])) for array in arrays]
    if device != "cuda":
        return [tensor.to(device) for tensor in tensors]
    with _LOADING_LOCK, torch.cuda.stream(_get_loading_stream()):
        return [tensor.to(device) for tensor in tensors]  # a blocking copy synchronises its stream
