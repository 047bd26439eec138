"""Frame-by-frame inference of a causal network with int8 weights."""

import itertools
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.fast_math import from_bits, get_bits, sigmoid
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import add_scaled, copy, zeros
from rtvc.nn.integer_dot import ROW_GROUP, multiply_row_group, pack_weights
from rtvc.nn.layers import Layer

_LINEAR, _RELU, _LSTM = range(3)
_KINDS = {"linear": _LINEAR, "relu": _RELU, "lstm": _LSTM}
_MAX_CELL_VALUE = np.float32(50)  # tanh saturates well below this; the bound limits recovery from constant input
_MAX_ACTIVATION_CODE = 8191  # 14 bits, or fewer in a layer so wide that its int32 sums could overflow


class _LayerPlan(NamedTuple):
    """A row of `NetworkState.plans`."""

    kind: int
    taps: int
    dilation: int
    residual: int
    row_count: int
    weight_start: int
    row_start: int  # in `scales` and `biases`
    out_start: int  # in `buffers`
    history_start: int  # of a convolution's recent inputs, in a ring, or an LSTM's hidden state and cell


class NetworkState(NamedTuple):
    """The layers are concatenated, so that all networks have one type and the weights are read in one pass."""

    plans: Ints
    weights: NDArray[np.int8]  # packed
    scales: Floats
    biases: Floats
    buffers: Floats
    step_count: Ints
    stacked: Floats  # scratch: a layer's concatenated inputs
    codes: NDArray[np.int16]  # scratch: those inputs, quantised
    products: Floats  # scratch: a layer's pre-activations


_packed_networks: dict[tuple[int, ...], tuple[NDArray[np.int8], list[int]]] = {}


def _get_packed_weights(layers: list[Layer]) -> tuple[NDArray[np.int8], list[int]]:
    """Return all the weights, and each layer's start. Streams share them for as long as the layers exist."""
    if (key := tuple(map(id, layers))) not in _packed_networks:
        parts = [pack_weights(layer.weights) for layer in layers]
        _packed_networks[key] = np.concatenate(parts), [0, *itertools.accumulate(map(len, parts[:-1]))]
        for layer in layers:
            weakref.finalize(layer, _packed_networks.pop, key, None)
    return _packed_networks[key]


def create_network_state(layers: list[Layer]) -> NetworkState:
    weights, weight_starts = _get_packed_weights(layers)
    plans, row_start, out_start = [], 0, 0
    for layer, weight_start in zip(layers, weight_starts, strict=True):
        structure = _KINDS[layer.kind], layer.taps, layer.dilation, layer.residual, len(layer.weights)
        history_start, frame_count = out_start + layer.output_width, (layer.taps - 1) * layer.dilation + 1
        plans.append(_LayerPlan(*structure, weight_start, row_start, out_start, history_start))
        row_start += len(layer.weights)
        out_start = history_start + (
            2 * layer.output_width if layer.kind == "lstm" else frame_count * layer.input_width
        )
    max_size = max(max(layer.weights.shape) for layer in layers) + ROW_GROUP
    return NetworkState(
        plans=np.array(plans, np.int64),
        weights=weights,
        scales=np.concatenate([layer.scales for layer in layers]),
        biases=np.concatenate([layer.biases for layer in layers]),
        buffers=zeros(out_start),
        step_count=np.zeros(1, np.int64),
        stacked=zeros(max_size),
        codes=np.zeros(max_size, np.int16),
        products=zeros(max_size),
    )


@kernel
def _apply_affine(state: NetworkState, layer: _LayerPlan, x: Floats) -> None:
    """Set `products` to the layer's matrix times `x`, plus its biases."""
    peak_bits = np.int32(0)
    for i in range(len(x)):  # magnitudes order like their bit patterns, and an integer maximum vectorises
        peak_bits = max(peak_bits, np.int32(get_bits(x[i]) & 0x7FFFFFFF))
    step = from_bits(peak_bits) / np.float32(min(_MAX_ACTIVATION_CODE, 2**24 // len(x) - 1))
    inverse_step = np.float32(1) / (step + np.float32(1e-30))
    codes, out = state.codes[: len(x) + len(x) % 2], state.products  # a padded column's weights are 0
    for i in range(len(x)):
        codes[i] = np.int32(np.floor(x[i] * inverse_step + np.float32(0.5)))
    for row in range(0, layer.row_count, ROW_GROUP):
        multiply_row_group(state.weights[layer.weight_start + row * len(codes) :], codes, out[row:])
    scales, biases = state.scales[layer.row_start :], state.biases[layer.row_start :]
    for row in range(layer.row_count):
        out[row] = out[row] * step * scales[row] + biases[row]


@kernel
def _tanh(x: np.float32) -> np.float32:
    return np.float32(2) * sigmoid(x + x) - np.float32(1)


@kernel
def _update_lstm(gates: Floats, cell: Floats, out: Floats) -> None:
    width = len(cell)
    forget_gates, candidates, output_gates = gates[width:], gates[2 * width :], gates[3 * width :]
    for i in range(width):
        updated = sigmoid(forget_gates[i]) * cell[i] + sigmoid(gates[i]) * _tanh(candidates[i])
        cell[i] = min(max(updated, -_MAX_CELL_VALUE), _MAX_CELL_VALUE)
    for i in range(width):
        out[i] = sigmoid(output_gates[i]) * _tanh(cell[i])


@kernel
def _stack_taps(layer: _LayerPlan, history: Floats, x: Floats, step_count: int, stacked: Floats) -> None:
    width, frame_count = len(x), (layer.taps - 1) * layer.dilation + 1
    copy(history[step_count % frame_count * width :][:width], x)
    for tap in range(layer.taps):
        copy(stacked[tap * width :][:width], history[(step_count + 1 + tap * layer.dilation) % frame_count * width :])


@kernel
def step_network(state: NetworkState, x: Floats) -> Floats:
    """Advance by one input frame. The result is the last layer's buffer, valid until the next step."""
    stacked, products = state.stacked, state.products
    for index in range(len(state.plans)):
        plan = state.plans[index]
        layer = _LayerPlan(plan[0], plan[1], plan[2], plan[3], plan[4], plan[5], plan[6], plan[7], plan[8])
        out, history = state.buffers[layer.out_start : layer.history_start], state.buffers[layer.history_start :]
        input_size = layer.taps * len(x)
        if layer.kind == _LSTM:
            input_size += len(out)
            copy(stacked[: len(x)], x)
            copy(stacked[len(x) : input_size], history)
        else:
            _stack_taps(layer, history, x, state.step_count[0], stacked)
        _apply_affine(state, layer, stacked[:input_size])
        if layer.kind == _LSTM:
            _update_lstm(products, history[len(out) : 2 * len(out)], out)
            copy(history[: len(out)], out)
        else:
            floor = np.float32(0 if layer.kind == _RELU else -np.inf)
            for i in range(len(out)):
                out[i] = max(products[i], floor)
        if layer.residual:
            add_scaled(out, np.float32(1), x)
        x = out
    state.step_count[0] += 1
    return x
