"""Speaker embeddings from spectral envelopes, by the frame-level network of scripts/train_speaker_embedding.py.

The embedding of a segment is the normalised sum of its frames' embeddings.
"""

import functools

import numpy as np

from rtvc.core.array_types import Bools, Floats
from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.training.band_features import compute_log_powers

WEIGHTS_PATH = MODELS_DIRECTORY / "speaker-embedding.npz"
CONTEXT_OFFSETS = (-2, 0, 2)  # frames
INPUT_OFFSET, INPUT_SCALE, LOG_POWER_FLOOR = 9.0, 0.25, -17.0
_MIN_LOG_POWER = -9.0  # about 22 dB below loud vowels at the standard level


def select_informative_frames(log_bands: Floats) -> Bools:
    return compute_log_powers(log_bands) > _MIN_LOG_POWER


@functools.cache
def _load_layers() -> list[tuple[Floats, Floats]]:
    with np.load(WEIGHTS_PATH) as file:
        arrays = [file[f"arr_{index}"].astype(np.float32) for index in range(len(file))]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def compute_frame_embeddings(log_bands: Floats) -> Floats:
    """Map (frames, BAND_COUNT) log bands at the standard level to (frames, dimensions); zero in quiet frames."""
    rows = np.flatnonzero(select_informative_frames(log_bands))
    inputs = (np.logaddexp(log_bands, np.float32(LOG_POWER_FLOOR)) + INPUT_OFFSET) * INPUT_SCALE
    x = np.hstack([inputs[(rows + offset).clip(0, len(inputs) - 1)] for offset in CONTEXT_OFFSETS])
    for index, (weights, biases) in enumerate(_load_layers()):
        x = (np.maximum(x, 0) if index else x) @ weights.T + biases
    embeddings = np.zeros((len(log_bands), x.shape[1]), np.float32)
    embeddings[rows] = x
    return embeddings


def normalize_embeddings(embeddings: Floats) -> Floats:
    return np.asarray(embeddings / (np.linalg.norm(embeddings, axis=-1, keepdims=True) + 1e-12), np.float32)
