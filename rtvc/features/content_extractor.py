"""Non-negative features from the content encoder's embeddings."""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.stage import Stage
from rtvc.nn.encoder import Encoder, create_encoder_state, encode_frames
from rtvc.vocoder.analysis import AnalysisFrames


def split_signs(embeddings: Floats) -> Floats:
    """Map (frames, width) to (frames, 2 * width): the positive parts, then the negative parts' magnitudes."""
    return np.maximum(np.concatenate([embeddings, -embeddings], axis=1), 0)


def join_signs(features: Floats) -> Floats:
    """Invert `split_signs`."""
    return np.subtract(*np.hsplit(features, 2))


class ContentExtractor(Stage[AnalysisFrames, Floats]):
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._width = encoder, encoder.output_width
        self.reset()

    def reset(self) -> None:
        self._state = create_encoder_state(self._encoder)

    def compute_embeddings(self, frames: AnalysisFrames) -> Floats:
        embeddings = np.empty((len(frames.f0), self._width), np.float32)
        encode_frames(self._state, frames.signal, embeddings)
        return embeddings

    def process(self, frames: AnalysisFrames) -> Floats:
        return split_signs(self.compute_embeddings(frames))
