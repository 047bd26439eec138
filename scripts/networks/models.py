"""The layers of rtvc.nn in torch, and their export with int8 weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtvc.nn.layers import Layer, LayerKind


def _drop_channels(y: Tensor, probability: float, training: bool) -> Tensor:
    """Apply dropout with one mask for all frames of `y`, (batch, frames, channels)."""
    return y * functional.dropout(torch.ones_like(y[:, :1]), probability, training) if probability else y


class Convolution(nn.Module):
    """One matrix over the present frame and `taps - 1` earlier ones, `dilation` apart and oldest first."""

    def __init__(
        self, input_size: int, output_size: int, taps: int = 1, dilation: int = 1, relu: bool = True, dropout: float = 0
    ) -> None:
        super().__init__()
        self.linear, self.taps, self.dilation = nn.Linear(input_size * taps, output_size), taps, dilation
        self.relu, self.residual, self.dropout = relu, relu and input_size == output_size, dropout

    def forward(self, x: Tensor) -> Tensor:
        stacked = x
        if self.taps > 1:
            padded = functional.pad(x, (0, 0, (self.taps - 1) * self.dilation, 0))
            stacked = torch.cat([padded.narrow(1, tap * self.dilation, x.shape[1]) for tap in range(self.taps)], 2)
        y: Tensor = self.linear(stacked).relu() if self.relu else self.linear(stacked)
        return x + _drop_channels(y, self.dropout, self.training) if self.residual else y


class ResidualLstm(nn.Module):
    """Keeps its state from call to call, without gradients."""

    def __init__(self, width: int, dropout: float = 0) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(width, width, batch_first=True), dropout
        self.lstm.get_parameter("bias_ih_l0").data[width : 2 * width] += 1
        self.state: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        y, state = self.lstm(x, None if self.state is None else tuple(self.state))
        self.state = torch.stack(state).detach().clamp(-50, 50)
        return x + _drop_channels(y, self.dropout, self.training)


def reset_states(model: nn.Sequential, keep_mask: Tensor | None = None) -> None:
    """Zero the recurrent state, except in the rows of a (batch, 1) `keep_mask`."""
    for layer in model:
        if isinstance(layer, ResidualLstm) and layer.state is not None:
            layer.state = None if keep_mask is None else layer.state * keep_mask.to(layer.state.device)


@torch.no_grad()
def export_layers(model: nn.Sequential) -> list[Layer]:
    def quantize(kind: LayerKind, matrix: Tensor, biases: Tensor, taps: int, dilation: int, residual: bool) -> Layer:
        scales = matrix.abs().amax(dim=1).clamp(min=1e-9) / 127
        weights = (matrix / scales[:, None]).round().to(torch.int8)
        return Layer(kind, weights.numpy(), scales.numpy(), biases.detach().numpy(), taps, dilation, residual)

    layers = []
    for layer in model:
        if isinstance(layer, ResidualLstm):
            input_weights, hidden_weights, input_biases, hidden_biases = layer.lstm.parameters()
            matrix = torch.cat([input_weights, hidden_weights], dim=1)
            layers.append(quantize("lstm", matrix, input_biases + hidden_biases, 1, 1, residual=True))
        elif isinstance(layer, Convolution):
            arguments = layer.linear.weight, layer.linear.bias, layer.taps, layer.dilation
            layers.append(quantize("relu" if layer.relu else "linear", *arguments, residual=layer.residual))
    return layers
