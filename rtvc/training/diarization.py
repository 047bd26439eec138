"""Speaker diarization: spherical k-means on window embeddings, agglomerative merging, and Viterbi resegmentation."""

import numpy as np
from numpy.typing import ArrayLike

from rtvc.core.array_types import Bools, Floats, Ints
from rtvc.training.band_features import FRAME_RATE
from rtvc.training.segmentation import segment_frames
from rtvc.training.speaker_embedding import normalize_embeddings

MAX_SPEAKERS = 8
# Two clusters that share recordings are one speaker above a similarity that rises with the smaller one's duration.
_MERGE_SIMILARITY_CURVE = (4 * FRAME_RATE, 12 * FRAME_RATE, 24 * FRAME_RATE), (0.45, 0.65, 0.75)
# Clusters in separate recordings also differ by session, microphone and delivery, so they need less.
_CROSS_FILE_MERGE_SIMILARITY = 0.36
_NOISE_FRAMES = 80  # the duration at which phonetic content is half of an embedding's variance
_WINDOW_HOPS, _HOP_FRAMES = 4, FRAME_RATE // 2
_FOLD_FRAMES = 30
_REFINEMENT_COUNT = 2
_MIN_CLUSTER_FRAMES = 3 * FRAME_RATE
_MIN_CLUSTER_FRACTION = 0.02
_SWITCH_PENALTY = 20.0  # in frames of unit cosine


def compute_similarities(sums: Floats, frame_counts: ArrayLike) -> Floats:
    """Return the pairwise cosines of summed embeddings, corrected for the attenuation that a short duration causes."""
    scaled = normalize_embeddings(sums) * np.sqrt(1 + _NOISE_FRAMES / np.maximum(frame_counts, 1))[:, None]
    return np.asarray(scaled @ scaled.T, np.float32)


def sum_by_label(embeddings: Floats, labels: Ints) -> Floats:
    return np.array([embeddings[labels == label].sum(axis=0) for label in range(labels.max() + 1)])


def _sum_windows(embeddings: Floats) -> Floats:
    hop_sums = np.add.reduceat(embeddings, np.arange(0, len(embeddings), _HOP_FRAMES))
    return np.lib.stride_tricks.sliding_window_view(hop_sums, _WINDOW_HOPS, axis=0).sum(axis=2)


def _initialize_centroids(embeddings: Floats) -> Floats:
    """Run spherical k-means on the windows, adding one distant seed at a time."""
    windows = normalize_embeddings(_sum_windows(embeddings))
    centroids = normalize_embeddings(windows.mean(axis=0, keepdims=True))
    for _ in range(min(MAX_SPEAKERS, len(embeddings) // (2 * _MIN_CLUSTER_FRAMES) + 1) - 1):
        ranking = np.argsort((windows @ centroids.T).max(axis=1))
        centroids = np.vstack([centroids, windows[ranking[len(windows) // 50]]])  # skips the outliers
        for _ in range(4):
            centroids = normalize_embeddings(sum_by_label(windows, (windows @ centroids.T).argmax(axis=1)))
    return centroids


def _assign_frames(embeddings: Floats, centroids: Floats, boundary_mask: Bools) -> Ints:
    """Return consecutive labels from 0."""
    frame_norm = np.median(np.linalg.norm(_sum_windows(embeddings), axis=1)) / (_WINDOW_HOPS * _HOP_FRAMES)
    scores = embeddings @ normalize_embeddings(centroids).T / (frame_norm + 1e-12)
    return np.unique(segment_frames(scores, boundary_mask, switch_penalty=_SWITCH_PENALTY), return_inverse=True)[1]


def _merge_clusters(embeddings: Floats, labels: Ints, file_indices: Ints, *, summed_fraction: float = 1) -> Floats:
    """Merge the clusters of one speaker, drop those too small to judge, and return the remaining summed embeddings."""
    sums = sum_by_label(embeddings, labels)
    file_counts = np.zeros((len(sums), file_indices.max() + 1), np.int64)
    np.add.at(file_counts, (labels, file_indices), 1)
    while True:
        counts = file_counts.sum(axis=1)
        smaller_counts = np.minimum.outer(counts, counts)
        same_file_mask = 2 * np.minimum(file_counts[:, None], file_counts).sum(axis=2) > smaller_counts
        thresholds = np.where(
            same_file_mask, np.interp(smaller_counts, *_MERGE_SIMILARITY_CURVE), _CROSS_FILE_MERGE_SIMILARITY
        )
        similarities = compute_similarities(sums, summed_fraction * counts)
        candidates = np.triu(similarities * (similarities > thresholds), 1)
        if not candidates.any():
            return sums[counts >= min(max(_MIN_CLUSTER_FRAMES, _MIN_CLUSTER_FRACTION * len(labels)), int(counts.max()))]
        first, second = np.unravel_index(candidates.argmax(), candidates.shape)
        sums[first] += sums[second]
        file_counts[first] += file_counts[second]
        sums, file_counts = np.delete(sums, second, axis=0), np.delete(file_counts, second, axis=0)


def label_speakers(embeddings: Floats, boundary_mask: Bools, file_indices: Ints) -> Ints:
    """Return each frame's speaker, numbered from 0 by decreasing duration. `boundary_mask` marks the pauses.

    Clusters are found on alternate blocks of frames and compared on the blocks between. Compared on the frames that
    formed them, clusters of one speaker's different phones would look like different speakers.
    """
    if len(embeddings) < 3 * _MIN_CLUSTER_FRAMES:
        return np.zeros(len(embeddings), np.int64)
    fitting_half = embeddings * (np.arange(len(embeddings)) // _FOLD_FRAMES % 2 == 0)[:, None]
    labels = _assign_frames(fitting_half, _initialize_centroids(fitting_half), boundary_mask)
    centroids = _merge_clusters(embeddings - fitting_half, labels, file_indices, summed_fraction=0.5)
    for _ in range(_REFINEMENT_COUNT):
        labels = _assign_frames(embeddings, centroids, boundary_mask)
        centroids = _merge_clusters(embeddings, labels, file_indices)
    labels = _assign_frames(embeddings, centroids, boundary_mask)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
