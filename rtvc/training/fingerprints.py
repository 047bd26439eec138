"""Acoustic fingerprints, after Haitsma and Kalker (2002). They survive a change of name, gain, rate or codec.

A code holds, for 16 pairs of adjacent bands, whether their level difference rises over time.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rtvc.core.array_types import Bools, Floats

Fingerprints = NDArray[np.uint16]

_CODE_FRAMES = 2
_STEP_FRAMES = 2 * _CODE_FRAMES  # a query uses every other code, against both phases of the reference
_SMOOTHING_FRAMES = 12
_LAG_FRAMES = 8
_CHUNK_CODES = 50
_MIN_CHUNK_CODES = 6
_REFERENCE_BLOCK_CODES = 8192
_BITS = 16


def compute_fingerprints(log_bands: Floats, speech_mask: Bools) -> Fingerprints:
    """Return one code for every _CODE_FRAMES frames; 0 outside `speech_mask`."""
    bands = np.logaddexp(log_bands[:, 3:37:2], log_bands[:, 4:38:2])  # about 200 Hz to 4 kHz
    padded = np.pad(bands, ((_SMOOTHING_FRAMES + _LAG_FRAMES - 1, 0), (0, 0)), "edge")
    amplitudes = sliding_window_view(np.exp(0.5 * padded), _SMOOTHING_FRAMES, axis=0).sum(axis=2)
    differences = np.diff(np.log(amplitudes), axis=1)
    bits = (differences[_LAG_FRAMES:] > differences[:-_LAG_FRAMES]) & speech_mask[:, None]
    return np.asarray(bits[::_CODE_FRAMES] @ 2 ** np.arange(_BITS), np.uint16)


def _unpack_signs(codes: Fingerprints) -> Floats:
    return np.asarray((2 * (codes[..., None] >> np.arange(_BITS) & 1) - 1) * (codes[..., None] > 0), np.float32)


def _correlate_chunks(chunks: Fingerprints, reference: Fingerprints) -> Floats:
    """Return each chunk's highest bit correlation with `reference`, over all offsets."""
    queries = _unpack_signs(chunks).reshape(len(chunks), -1)
    signs = _unpack_signs(np.pad(np.concatenate([reference[::2], reference[1::2]]), _CHUNK_CODES)).ravel()
    windows, best = sliding_window_view(signs, queries.shape[1])[::_BITS], np.zeros(len(chunks), np.float32)
    for start in range(0, len(windows), _REFERENCE_BLOCK_CODES):
        block = np.ascontiguousarray(windows[start : start + _REFERENCE_BLOCK_CODES])
        best = np.maximum(best, (block @ queries.T).max(axis=0))
    return np.asarray(best / np.abs(queries).sum(axis=1).clip(1))


def find_known_frames(recordings: list[Fingerprints], reference: Fingerprints | None) -> list[Bools]:
    """Return, for each recording, a mask of the frames that `reference` contains. It may be a few frames too long."""
    recordings = [codes[::2] for codes in recordings]
    masks = [np.zeros(len(codes) * _STEP_FRAMES, bool) for codes in recordings]
    spans = [
        (index, rows)
        for index, codes in enumerate(recordings)
        for rows in np.array_split(np.arange(len(codes)), len(codes) // _CHUNK_CODES + 1)
    ]
    if reference is None or not spans:
        return masks
    chunks = np.array([np.pad(recordings[index][rows], (0, _CHUNK_CODES - len(rows))) for index, rows in spans])
    counts = np.count_nonzero(chunks, axis=1)
    # The best correlation of unrelated speech falls with the square root of the chunk's length.
    thresholds = np.where(counts < _MIN_CHUNK_CODES, np.inf, np.minimum(0.25 + 1.9 / np.sqrt(counts.clip(1)), 0.97))
    for (index, rows), is_known in zip(spans, _correlate_chunks(chunks, reference) > thresholds, strict=True):
        masks[index].reshape(-1, _STEP_FRAMES)[rows] = is_known
    return masks


def find_known_recordings(recordings: list[Fingerprints], reference: Fingerprints | None) -> list[bool]:
    """Return, for each recording, whether `reference` contains most of its speech."""
    masks = find_known_frames(recordings, reference)
    return [
        bool(2 * np.count_nonzero(codes[::2][mask[::_STEP_FRAMES]]) > np.count_nonzero(codes[::2]))
        for codes, mask in zip(recordings, masks, strict=True)
    ]
