"""The files of the networks that all voices share. Only the bundled ones are read, so the format has no version."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from rtvc.nn.layers import Layer

_FIELD_NAMES = [field.name for field in dataclasses.fields(Layer)]


def save_network(path: Path, layers: list[Layer]) -> None:
    np.savez(path, *(getattr(layer, name) for layer in layers for name in _FIELD_NAMES))


@functools.cache
def load_network(path: Path) -> list[Layer]:
    with np.load(path) as arrays:
        values = [array if array.ndim else array.item() for array in arrays.values()]
    return [Layer(*values[start : start + len(_FIELD_NAMES)]) for start in range(0, len(values), len(_FIELD_NAMES))]
