"""What the training loops share: arguments, the optimiser, checkpoints and a schedule that fits a time budget."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

_WARMUP_STEPS = 60
_MOMENTUM = 0.93
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path, help="a directory with a subdirectory for each speaker")
    parser.add_argument("--hold-out", nargs="*", default=[], metavar="SPEAKER")
    parser.add_argument("--noise", type=Path, nargs="*", default=[], help="recordings of background noise")
    parser.add_argument("--work", type=Path, required=True, help="for cached data and checkpoints, which resume")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True, help="the training loop's budget of CPU time")
    parser.add_argument("--rate", type=float, default=3e-3, help="the peak learning rate")
    return parser


def list_speakers(args: argparse.Namespace) -> list[Path]:
    return [directory for directory in sorted(args.speech.glob("*/")) if directory.name not in args.hold_out]


def load_or_compute[Value](path: Path, compute: Callable[[], Value]) -> Value:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(compute(), path)
    value: Value = torch.load(path, weights_only=False)
    return value


def load_checkpoint(model: nn.Module, path: Path) -> bool:
    if path.exists():
        model.load_state_dict(torch.load(path, map_location="cpu"))
    return path.exists()


def save_checkpoint(model: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def _orthogonalize(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    (a, b, c), x = _NEWTON_SCHULZ_COEFFICIENTS, matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class Optimizer:
    """Muon for matrices and Adam for vectors. torch's own Muon works in bfloat16, which most CPUs emulate slowly."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._model, self._weight_decay = model, weight_decay
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in model.parameters() if matrix.ndim > 1}
        self._adam = torch.optim.Adam([vector for vector in model.parameters() if vector.ndim == 1])

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        self._model.zero_grad()
        torch.autograd.backward(loss, inputs=list(self._model.parameters()))
        nn.utils.clip_grad_norm_(self._model.parameters(), 1.0, error_if_nonfinite=True)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for matrix, momentum in self._momenta.items():
            assert matrix.grad is not None
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            matrix.data *= 1 - learning_rate * self._weight_decay
            matrix.data -= 0.2 * learning_rate * max(update.shape) ** 0.5 * _orthogonalize(update).view_as(matrix)


def iterate_schedule(seconds: float, decay_fraction: float) -> Iterator[tuple[int, float]]:
    """Yield (step, learning-rate factor): a warm-up, a plateau, and a linear decay that ends with the budget."""
    start, step = time.process_time(), 0
    while (remaining := 1 - (time.process_time() - start) / seconds) > 0:
        step += 1
        yield step, min(step / _WARMUP_STEPS, 1, 0.01 + remaining / decay_fraction)


def format_losses(names: tuple[str, ...], values: Tensor) -> str:
    return " ".join(f"{name} {value:.3f}" for name, value in zip(names, values.tolist(), strict=True))
