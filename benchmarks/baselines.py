"""The 2014 paper's baselines. Each is a generator of (setting, converter) candidates, to be tuned on development data.

A sentence is an `AlignedFrames`, and a converter takes one and returns its (frames, 24) mel-cepstra.
"""

import functools
import warnings
from typing import NamedTuple

import numpy as np
import pysptk
from scipy import linalg, ndimage, sparse, special
from scipy.spatial import distance
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.mixture import GaussianMixture

_TO_CEPSTRA = pysptk.sp2mc(np.exp(2 * np.eye(257)), 24, 0.42)[:, 1:]  # it is linear in the log spectrum


def compute_cepstra(log_magnitudes):
    return log_magnitudes[:, :257] @ _TO_CEPSTRA


class AlignedFrames(NamedTuple):
    source: np.ndarray  # (frames, 257) log magnitudes
    target: np.ndarray  # aligned with them
    speech_mask: np.ndarray


def _stack(sentences, features):
    return np.concatenate([features(sentence)[sentence.speech_mask] for sentence in sentences])


def _build_delta_matrix(count):
    return sparse.diags([-0.5, 0.5], [-1, 1], (count, count)).tocsr()


def _append_deltas(frames):
    return np.hstack([frames, _build_delta_matrix(len(frames)) @ frames])


def _stack_neighbours(frames):
    padded = np.pad(frames, ((1, 1), (0, 0)), "edge")
    return np.hstack([padded[:-2], frames, padded[2:]])


class _JointMixture:
    def __init__(self, joint, components, cross_diagonal):
        kind, half = "diag" if cross_diagonal else "full", joint.shape[1] // 2
        with warnings.catch_warnings(action="ignore"):
            model = GaussianMixture(components, covariance_type=kind, reg_covar=1e-4, max_iter=25, random_state=0)
            responsibilities = model.fit(joint).predict_proba(joint) + 1e-12
        mask = np.tile(np.eye(half), (2, 2)) if cross_diagonal else 1
        self.parts = []
        for weight, mean, responsibility in zip(model.weights_, model.means_, responsibilities.T, strict=True):
            covariance = mask * np.cov(joint.T, aweights=responsibility, bias=True) + 1e-4 * np.eye(2 * half)
            xx, xy, yy = covariance[:half, :half], covariance[:half, half:], covariance[half:, half:]
            regression, whitening = np.linalg.solve(xx, xy), np.linalg.inv(np.linalg.cholesky(xx)).T
            constant = np.log(weight) + np.log(np.diag(whitening)).sum()
            self.parts.append(
                (mean[:half], mean[half:], whitening, constant, regression, np.diag(yy - xy.T @ regression))
            )

    def predict(self, x):
        """The posterior-weighted mean and precision of the target, for each frame."""
        scores = [
            constant - 0.5 * np.square((x - mean) @ white).sum(axis=1) for mean, _, white, constant, *_ in self.parts
        ]
        posteriors = special.softmax(scores, axis=0)
        means = sum(
            p[:, None] * (y + (x - mean) @ slope)
            for p, (mean, y, _, _, slope, _) in zip(posteriors, self.parts, strict=True)
        )
        return means, posteriors.T @ [1 / part[-1] for part in self.parts]


def _fit_mixtures(training, features):
    joint = _stack(
        training, lambda s: np.hstack([features(compute_cepstra(s.source)), features(compute_cepstra(s.target))])
    )
    for components, cross_diagonal in [
        (1, False),
        (2, False),
        (4, False),
        (8, False),
        (16, False),
        (32, True),
        (64, True),
    ]:
        yield (
            f"{components} {'cross-diagonal' if cross_diagonal else 'full'}",
            _JointMixture(joint, components, cross_diagonal),
        )


def fit_jd_gmm(training):
    for setting, mixture in _fit_mixtures(training, lambda frames: frames):
        yield setting, lambda sentence, mixture=mixture: mixture.predict(compute_cepstra(sentence.source))[0]


def _generate_ml_trajectory(mixture, sentence):
    means, precisions = mixture.predict(_append_deltas(compute_cepstra(sentence.source)))
    delta, out = _build_delta_matrix(len(means)), np.empty((len(means), 24))
    for d in range(24):
        weighted = delta.T @ sparse.diags(precisions[:, 24 + d])
        normal = sparse.diags(precisions[:, d]) + weighted @ delta
        bands = [np.pad(normal.diagonal(k), (k, 0)) for k in (2, 1, 0)]
        out[:, d] = linalg.solveh_banded(bands, precisions[:, d] * means[:, d] + weighted @ means[:, 24 + d])
    return out


def fit_ml_gmm(training):
    for setting, mixture in _fit_mixtures(training, _append_deltas):
        yield setting, functools.partial(_generate_ml_trajectory, mixture)


def add_global_variance(convert, training):
    """Scales each sentence's trajectories to the variance that the target's sentences have."""
    target_deviation = np.sqrt(
        np.mean([compute_cepstra(s.target)[s.speech_mask].var(axis=0) for s in training], axis=0)
    )

    def convert_with_variance(sentence):
        frames = convert(sentence)
        mean, deviation = frames[sentence.speech_mask].mean(axis=0), frames[sentence.speech_mask].std(axis=0)
        return mean + (frames - mean) * target_deviation / deviation

    return convert_with_variance


def _remove_level(log_magnitudes):
    return log_magnitudes - log_magnitudes.mean(axis=1, keepdims=True)


def _fit_pls(training, features, *, spectra):
    """One fit serves every smaller count of latent factors. Predictions may be smoothed over five frames."""
    x = _stack(training, lambda s: _stack_neighbours(features(s.source))).astype(np.float32)
    y = _stack(training, lambda s: _remove_level(s.target) if spectra else compute_cepstra(s.target)).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        model = PLSRegression(80, scale=False, max_iter=5).fit(x, y)
    centre, mean = x.mean(axis=0), y.mean(axis=0)

    def convert(matrix, smoothing, sentence):
        out = (_stack_neighbours(features(sentence.source)) - centre) @ matrix + mean
        return ndimage.uniform_filter1d(compute_cepstra(out) if spectra else out, smoothing, axis=0)

    for factors in (20, 40, 80):
        matrix = model.x_rotations_[:, :factors] @ model.y_loadings_[:, :factors].T
        for smoothing in (1, 5):
            yield f"{factors} factors, smoothing {smoothing}", functools.partial(convert, matrix, smoothing)


def fit_dkpls(training, *, spectra=False):
    extract_features = _remove_level if spectra else compute_cepstra
    points = _stack(training, lambda s: extract_features(s.source))
    centres = KMeans(200, n_init=1, max_iter=15, random_state=0).fit(points).cluster_centers_
    median_distance = np.median(distance.pdist(centres, "sqeuclidean"))

    def compute_kernel(width, source):
        x = extract_features(source)
        squares = np.square(x).sum(axis=1)[:, None] - 2 * x @ centres.T + np.square(centres).sum(axis=1)
        return np.exp(-squares / (width * median_distance))

    for width in (0.5, 2):
        for setting, convert in _fit_pls(training, functools.partial(compute_kernel, width), spectra=spectra):
            yield f"width {width}, {setting}", convert


BASELINES = {
    "JD-GMM": fit_jd_gmm,
    "ML-GMM": fit_ml_gmm,
    "DKPLS": fit_dkpls,
    "DKPLS-DFT": functools.partial(fit_dkpls, spectra=True),
    "DPLS-DFT": lambda training: _fit_pls(training, _remove_level, spectra=True),
}
