"""Speaker-independent centroids: k-means of the trained encoder's embeddings over all speakers."""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.features.content_extractor import ContentExtractor
from rtvc.nn.encoder import Encoder
from rtvc.training.speaker_normalization import compute_similarity_scores
from rtvc.training.speech_detection import detect_speech
from rtvc.training.target_analysis import normalize_and_pad
from rtvc.vocoder.analysis import Analyser
from scripts.encoder.teacher import Speaker
from scripts.networks.tensor_ops import SAMPLE_RATE

_CLUSTER_COUNT = 256
_ITERATION_COUNT = 25
_SECONDS_PER_SPEAKER = 12


def _compute_speech_embeddings(encoder: Encoder, speaker: Speaker) -> Floats:
    """Return the embedding of every second speech frame in the speaker's first _SECONDS_PER_SPEAKER."""
    samples = normalize_and_pad(speaker.samples[: _SECONDS_PER_SPEAKER * SAMPLE_RATE].float().numpy(), SAMPLE_RATE)
    frames = Analyser(hop_ms=10, lookahead_ms=15).process(samples)
    return ContentExtractor(encoder).compute_embeddings(frames)[detect_speech(frames.f0, frames.powers, hop_ms=10)][::2]


def fit_centroids(encoder: Encoder, speakers: list[Speaker], seed: int) -> Floats:
    """Return (_CLUSTER_COUNT, encoder.output_width), by Lloyd's algorithm."""
    embeddings = np.concatenate([_compute_speech_embeddings(encoder, speaker) for speaker in speakers])
    centroids = np.random.default_rng(seed).choice(embeddings, _CLUSTER_COUNT, replace=False)
    for _ in range(_ITERATION_COUNT):
        cluster_indices = compute_similarity_scores(embeddings, centroids).argmax(axis=1)
        for index in np.unique(cluster_indices):
            centroids[index] = embeddings[cluster_indices == index].mean(axis=0)
    return centroids
