"""Device selection. This module does not load numba, and loads torch only to look for a GPU."""

import importlib.util

from rtvc.core.errors import RtvcError
from rtvc.exemplar.solver import SolverKind, get_capabilities


def _is_device_available(device: str) -> bool:
    import torch

    return torch.cuda.is_available() if device == "cuda" else device != "mps" or torch.backends.mps.is_available()


def can_use_triton(device: str | None) -> bool:
    """Return whether the Triton kernels run on a result of `select_device`. They need compute capability 8.0."""
    if device != "cuda" or importlib.util.find_spec("triton") is None:
        return False
    import torch

    return torch.cuda.get_device_capability() >= (8, 0)


def select_device(kind: SolverKind, requested_solver: str) -> str | None:
    """Return the torch device for a `solver` setting, or None for the numba and numpy solvers.

    "auto" selects a GPU only where benchmarks/solver.py has measured it to be faster, which so far is nowhere.
    """
    if requested_solver in ("auto", "cpu"):
        return None
    if not get_capabilities(kind).supports_gpu:
        raise RtvcError(f"solver '{requested_solver}' cannot run a {kind} voice. Use solver 'cpu'.")
    if importlib.util.find_spec("torch") is None:
        raise RtvcError(f"solver '{requested_solver}' needs PyTorch. Install it (pip install torch), or use 'cpu'.")
    if not _is_device_available(requested_solver):
        raise RtvcError(
            f"solver '{requested_solver}': PyTorch finds no such device. Check its build and the driver, or use 'cpu'."
        )
    return requested_solver.removeprefix("torch-")


def is_real_time(kind: SolverKind, device: str | None) -> bool:
    """Return whether a kind of solver keeps up with a stream on a result of `select_device`."""
    return get_capabilities(kind).real_time_on_cpu or can_use_triton(device)


def can_run_live(kind: SolverKind, requested_solver: str = "auto") -> bool:
    """Return whether a voice with this kind of solver converts in real time under a `solver` setting."""
    capabilities = get_capabilities(kind)
    if capabilities.real_time_on_cpu and capabilities.supports_gpu:
        return True  # on every device, so torch need not be loaded
    try:
        return is_real_time(kind, select_device(kind, requested_solver))
    except RtvcError:
        return False
