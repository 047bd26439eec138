"""The layers of a causal network, as data."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rtvc.core.array_types import Floats
from rtvc.core.invariants import require

LayerKind = Literal["linear", "relu", "lstm"]


@dataclass(frozen=True)
class Layer:
    """A matrix, weights * scales[:, None], plus biases.

    "linear" and "relu" apply it to `taps` input frames, `dilation` apart and oldest first. "lstm" applies it to
    the input and the hidden state, giving the input, forget, cell and output gates in that order.
    """

    kind: LayerKind
    weights: NDArray[np.int8]
    scales: Floats
    biases: Floats
    taps: int
    dilation: int
    residual: bool

    def __post_init__(self) -> None:
        require(self.weights.ndim == 2 and self.weights.size, "a weight matrix")
        require(self.scales.shape == self.biases.shape == self.weights.shape[:1], "one scale and one bias per row")
        require(1 <= self.taps <= 64 and 1 <= self.dilation <= 256, "1 to 64 taps and a dilation of 1 to 256")
        require(self.kind != "lstm" or (self.taps == 1 and len(self.weights) % 4 == 0), "an LSTM of 1 tap, 4 gates")
        require(self.input_width > 0 and self.weights.shape[1] % self.taps == 0, "the same input width for each tap")
        require(not self.residual or self.input_width == self.output_width, "a residual layer of constant width")

    @property
    def output_width(self) -> int:
        return len(self.weights) // (4 if self.kind == "lstm" else 1)

    @property
    def input_width(self) -> int:
        columns: int = self.weights.shape[1]
        return columns - self.output_width if self.kind == "lstm" else columns // self.taps


def validate_layers(layers: list[Layer], *, input_width: int) -> None:
    """Raise ValueError unless each layer accepts the output of the one before it."""
    require(layers and layers[0].input_width == input_width, f"a first layer of input width {input_width}")
    require(all(a.output_width == b.input_width for a, b in itertools.pairwise(layers)), "layer widths that match")
