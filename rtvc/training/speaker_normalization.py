"""Moves encoder features from one speaker's offsets to another's.

The encoder's output retains some speaker identity. If the dictionary kept the target's, every other speaker would
differ from the exemplars by that offset, and the residual map would subtract it from the output. So the frames of
each cluster are moved to that cluster's speaker-independent centroid or, in a paired voice, to the source speaker's.
"""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.features.content_extractor import join_signs, split_signs
from rtvc.training.utterance import UtteranceFrames

_PRIOR_FRAMES = 20  # shrinks the offset of a rare cluster toward the mean offset
_OFFSET_GAIN = 1.5  # compensates for the shrinkage and the soft assignment
_SOFTMAX_TEMPERATURE = 6.0


def compute_similarity_scores(embeddings: Floats, centroids: Floats) -> Floats:
    """Return (frames, clusters): minus half the squared distance, up to a constant in each row."""
    return embeddings @ centroids.T - 0.5 * np.square(centroids).sum(axis=1)


def estimate_speaker_offsets(utterances: list[UtteranceFrames], centroids: Floats) -> Floats:
    """Return the speaker's offset from each of the encoder's `centroids`, (clusters, output_width)."""
    counts, sums = np.zeros((len(centroids), 1), np.float32), np.zeros_like(centroids)
    for utterance in utterances:
        embeddings = join_signs(utterance.features[utterance.speech_mask])
        cluster_indices = compute_similarity_scores(embeddings, centroids).argmax(axis=1)
        np.add.at(counts, cluster_indices, 1)
        np.add.at(sums, cluster_indices, embeddings - centroids[cluster_indices])
    mean_offset = sums.sum(axis=0) / counts.sum()
    return np.asarray(_OFFSET_GAIN * (sums + _PRIOR_FRAMES * mean_offset) / (counts + _PRIOR_FRAMES), np.float32)


def add_cluster_offsets(features: Floats, offsets: Floats, centroids: Floats) -> Floats:
    """Return sign-split `features` with each frame moved by the `offsets` of the clusters near it."""
    embeddings = join_signs(features)
    scores = compute_similarity_scores(embeddings, centroids)
    weights = np.exp((scores - scores.max(axis=1, keepdims=True)) / _SOFTMAX_TEMPERATURE)
    embeddings += weights @ offsets / weights.sum(axis=1, keepdims=True)
    return split_signs(embeddings)


def remove_speaker_offsets(
    utterances: list[UtteranceFrames], centroids: Floats, *, source_offsets: Floats | None = None
) -> list[UtteranceFrames]:
    """Subtract the offsets of the speaker of `utterances`, and add `source_offsets` if given."""
    offsets = -estimate_speaker_offsets(utterances, centroids)
    if source_offsets is not None:
        offsets += source_offsets
    return [
        utterance._replace(features=add_cluster_offsets(utterance.features, offsets, centroids))
        for utterance in utterances
    ]
