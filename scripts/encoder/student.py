"""The content encoder in torch."""

import dataclasses
import functools

from torch import Tensor, nn

from rtvc.nn.encoder import Encoder
from rtvc.nn.front_end import FrontEnd
from scripts.networks.models import Convolution, ResidualLstm, export_layers

_DROPOUT = 0.1


def build_student(bands: int, output_width: int, width: int) -> nn.Sequential:
    build_residual = functools.partial(Convolution, width, width, dropout=_DROPOUT)
    return nn.Sequential(
        Convolution(bands, width, taps=4),
        build_residual(taps=2),
        build_residual(taps=2, dilation=2),
        ResidualLstm(width, _DROPOUT),
        build_residual(taps=2),
        ResidualLstm(width, _DROPOUT),
        build_residual(taps=2),
        build_residual(),
        Convolution(width, output_width, relu=False),
    )


def export_encoder(student: nn.Sequential, front_end: FrontEnd, gains: Tensor) -> Encoder:
    """Return the student with int8 weights and its outputs scaled by `gains`. Outputs of zero gain are omitted."""
    (*layers, last), rows, scales = export_layers(student), gains.numpy() > 0, gains.numpy()
    last = dataclasses.replace(
        last, weights=last.weights[rows], scales=(last.scales * scales)[rows], biases=(last.biases * scales)[rows]
    )
    return Encoder(front_end, [*layers, last])
