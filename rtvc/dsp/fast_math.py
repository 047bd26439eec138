"""Polynomial float32 exp and cos. Unlike calls into libm, loops over them vectorise."""

import math
from typing import Any

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import Intrinsic, kernel

_F = np.float32


def _define_bitcast(source_name: str, result_name: str) -> Any:
    from numba import extending, types

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    signature = getattr(types, result_name)(getattr(types, source_name))
    return extending.intrinsic(lambda typing_context, value: (signature, generate_code))


get_bits = Intrinsic(lambda: _define_bitcast("float32", "int32"))
from_bits = Intrinsic(lambda: _define_bitcast("int32", "float32"))


@kernel
def exp(x: np.float32) -> np.float32:
    """Return e^x with a relative error below 1e-5. `x` is clipped to ±60, so the result is always a normal number."""
    scaled = min(max(x, _F(-60)), _F(60)) * _F(1 / math.log(2))
    whole = np.floor(scaled + _F(0.5))
    r = (scaled - whole) * _F(math.log(2))
    series = _F(1) + r * (_F(1) + r * (_F(1 / 2) + r * (_F(1 / 6) + r * (_F(1 / 24) + r * _F(1 / 120)))))
    return series * from_bits((np.int32(whole) + 127) << 23)


@kernel
def sigmoid(x: np.float32) -> np.float32:
    return _F(1) / (_F(1) + exp(-x))


@kernel
def cos_turns(turns: np.float32) -> np.float32:
    """Return cos(2π · turns) with an absolute error below 1e-5."""
    x = (_F(0.25) - abs(turns - np.floor(turns + _F(0.5)))) * _F(2 * math.pi)
    square = x * x
    return x * (
        _F(1) + square * (_F(-1 / 6) + square * (_F(1 / 120) + square * (_F(-1 / 5040) + square * _F(1 / 362880))))
    )


@kernel
def compute_log_mean_square(log_magnitudes: Floats) -> np.float32:
    """Return the log power of a spectrum that is given in log magnitudes."""
    total = _F(0)
    for k in range(len(log_magnitudes)):
        total += exp(log_magnitudes[k] + log_magnitudes[k])
    return _F(math.log(total / _F(len(log_magnitudes))))
