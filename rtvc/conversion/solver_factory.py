"""Creates the solvers of a voice's streams, on the CPU or on a shared device."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rtvc.core.array_types import Floats, Ints
from rtvc.core.errors import RtvcError
from rtvc.dsp.vector_ops import zeros
from rtvc.exemplar.deconvolution import DeconvolutionSolver, StreamingDeconvolutionSolver
from rtvc.exemplar.dense_solver import DenseSolver
from rtvc.exemplar.devices import is_real_time, select_device
from rtvc.exemplar.dictionary import Dictionary
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.solver import Activations, Solver, SolverKind, SolverSettings
from rtvc.voice.model import Voice

if TYPE_CHECKING:
    from rtvc.exemplar.device_solver import DeviceSolver

_CPU_SOLVERS: dict[SolverKind, Callable[[Dictionary, SolverSettings], Solver]] = {
    "pruned": PrunedSolver,
    "dense": DenseSolver,
    "deconvolution": DeconvolutionSolver,
    "streaming deconvolution": StreamingDeconvolutionSolver,
}
_MAX_STREAM_COUNT = 256


def create_cpu_solver(voice: Voice) -> Solver:
    return _CPU_SOLVERS[voice.solver.kind](voice.dictionary, voice.solver)


def preload_voice(voice: Voice) -> None:
    """Build the voice's cached arrays now, so that neither the first block nor each of several threads does."""
    for part in voice.parents or [voice]:
        _ = part.dictionary, part.exemplars.codes


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


class _DeviceStream(Solver):
    """One stream of a shared device solver. It falls back to the CPU solver if the device fails."""

    def __init__(self, factory: SolverFactory, device_solver: DeviceSolver) -> None:
        self._factory, self._device_solver, self._state = factory, device_solver, device_solver.create_state()
        self._fallback_solver = create_cpu_solver(factory.voice)

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        if not self._factory.error_message:
            try:
                return self._device_solver.solve(windows, self._state)
            except RuntimeError as error:
                cause = _get_first_line(error)
                self._factory.device_error = f"The GPU failed ({cause}), so the solver has moved to the CPU."
        self._fallback_solver.compute_fraction = self.compute_fraction
        return self._fallback_solver.solve(windows)


def _load_device_solver(voice: Voice, device: str, stream_count: int) -> DeviceSolver:
    from rtvc.exemplar.device_solver import DeviceSolver, create_device_step

    try:
        step = create_device_step(voice.dictionary, voice.solver, device=device, stream_count=stream_count)
    except Exception as error:  # the driver, torch, Triton and the C compiler that it runs share no exception type
        raise RtvcError(f"the GPU could not load this voice ({_get_first_line(error)}). Use solver 'cpu'.") from error
    # Compile the fallback solver now, so that a device failure causes no dropout.
    create_cpu_solver(voice).solve(zeros(0, voice.dictionary.window_size))
    return DeviceSolver(step)


class SolverFactory:
    """Creates any number of solvers for one voice.

    On a GPU they share one copy of the dictionary, and one step serves up to `stream_count` of them. A blend
    solves with its `parent_factories`, which are created unless they are given.
    """

    def __init__(
        self,
        voice: Voice,
        requested_solver: str = "auto",
        *,
        stream_count: int = 1,
        parent_factories: Sequence[SolverFactory] = (),
    ) -> None:
        self.voice, self.device_error = voice, ""
        self.device = select_device(voice.solver.kind, requested_solver)
        self.stream_count = min(stream_count, _MAX_STREAM_COUNT)
        preload_voice(voice)
        self.parent_factories: Sequence[SolverFactory] = parent_factories or [
            SolverFactory(parent, requested_solver, stream_count=stream_count) for parent in voice.parents
        ]
        self._device_solver = None
        if self.device and not voice.parents:
            self._device_solver = _load_device_solver(voice, self.device, self.stream_count)

    @property
    def error_message(self) -> str:
        """Why a solver has moved to the CPU, or the empty string."""
        return max([self.device_error, *(factory.error_message for factory in self.parent_factories)])

    @property
    def is_real_time(self) -> bool:
        """Whether the solvers keep up with a live stream."""
        return is_real_time(self.voice.solver.kind, self.device)

    def create_solver(self) -> Solver:
        """Return the solver of a new stream."""
        return _DeviceStream(self, self._device_solver) if self._device_solver else create_cpu_solver(self.voice)
