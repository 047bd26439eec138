"""8-bit codes for log magnitudes. This module does not load numba."""

import math

import numpy as np
from numpy.typing import NDArray

from rtvc.core.array_types import Floats

Codes = NDArray[np.uint8]
_LOG_STEP = math.log(10) / 40  # 0.5 dB
_UNITY_CODE = 205  # the code of magnitude 1; the codes span -102.5 to +25 dB


def quantize_log_magnitudes(log_magnitudes: Floats) -> Codes:
    return np.asarray(np.rint(log_magnitudes / _LOG_STEP + _UNITY_CODE).clip(0, 255), np.uint8)


def dequantize_log_magnitudes(codes: Codes) -> Floats:
    return (codes.astype(np.float32) - _UNITY_CODE) * np.float32(_LOG_STEP)
