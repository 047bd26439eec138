"""The source dictionary A, stored as frames so that overlapping exemplars share memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtvc.core.array_types import Bools, Floats, Ints
from rtvc.dsp.frame_stacking import stack_frames
from rtvc.dsp.jit import kernel
from rtvc.exemplar.search_index import SearchIndex, build_search_index


class Dictionary(NamedTuple):
    """Where `usable[row]` is true, exemplar `row` is the window of `length` frames that ends at `frames[row]`."""

    length: int
    frames: Floats  # (frames, width)
    usable: Bools  # (frames + 1,), so that every exemplar's successor can be looked up
    sums: Floats  # (frames,): Aᵀ1
    search_index: SearchIndex

    @property
    def window_size(self) -> int:
        return self.length * self.frames.shape[1]


def _convert_to_float32(frames: NDArray[np.float16] | Floats) -> Floats:
    """Convert finite, non-negative frames exactly. numpy's own conversion from float16 is several times slower."""
    if frames.dtype != np.float16:
        return np.asarray(frames, np.float32)
    converted = np.left_shift(frames.view(np.uint16), 13, dtype=np.uint32).view(np.float32)  # aligns the mantissas
    converted *= np.float32(2.0 ** (127 - 15))  # the difference of the exponent biases
    return converted


def build_dictionary(frames: NDArray[np.float16] | Floats, usable: Bools, *, length: int) -> Dictionary:
    """Build the dictionary of non-negative (frames, width) features."""
    frames = _convert_to_float32(frames)
    search_index = build_search_index(frames, np.flatnonzero(usable), length=length)
    sums = np.convolve(frames.sum(axis=1), np.ones(length, np.float32))[: len(frames)].astype(np.float32)
    return Dictionary(length, frames, np.append(usable, False), sums, search_index)


def build_dense_matrix(dictionary: Dictionary) -> tuple[Ints, Floats]:
    """Return every exemplar's row, and the (exemplars, length * width) matrix Aᵀ."""
    rows = np.flatnonzero(dictionary.usable)
    return rows, stack_frames(dictionary.frames, rows, length=dictionary.length)


def get_successor_rows(dictionary: Dictionary, rows: Ints) -> Ints:
    """Return the exemplar after each of `rows`. The last exemplar of a run is its own successor."""
    return rows + dictionary.usable[1:][rows]


@kernel
def get_exemplar(dictionary: Dictionary, row: int) -> Floats:
    return dictionary.frames[row + 1 - dictionary.length : row + 1].reshape(-1)
