"""Approximate nearest-neighbour search over the exemplars.

Each exemplar has a short key: a PCA projection of its Hellinger embedding, whose distances approximate the KL
divergence between level-normalised windows. The keys are split recursively along their first principal axis into leaves
of equal size. A search ranks the leaves' centroids, then scans the nearest leaves.

The index is built with float64 matrix products. In float32, their rounding depends on the BLAS thread count enough to
move exemplars between leaves, and so to change the output.
"""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles, Floats, Ints
from rtvc.dsp.frame_stacking import stack_frames
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import accumulate, copy, project, sum_vector, zeros
from rtvc.exemplar.solver import LEAF_SIZE

KEY_SIZE = 32
_MAX_PCA_SAMPLES = 3000
_MAX_SCATTER_SIZE = 512
_CHUNK_ROWS = 256


class SearchIndex(NamedTuple):
    """The last row of `centroids` and of each leaf's keys is -|point|² / 2, so an inner product ranks by distance."""

    axes: Floats  # (KEY_SIZE, length * width)
    centroids: Floats  # (KEY_SIZE + 1, leaves)
    leaf_keys: Floats  # (leaves, KEY_SIZE + 1, LEAF_SIZE); padding has a last row of -inf
    leaf_rows: Ints  # (leaves, LEAF_SIZE): dictionary rows


def _compute_principal_axes(points: Doubles, count: int) -> Floats:
    """Return (count, dimensions) axes by decreasing variance, from a randomised range finder. Missing axes are zero."""
    points -= points.mean(axis=0)
    # The product of these factors is the scatter matrix, which is worth forming only if it is small.
    factors = [points.T @ points] if points.shape[1] <= _MAX_SCATTER_SIZE else [points.T, points]
    basis = np.random.default_rng(0).standard_normal((points.shape[1], count + 16), np.float32).astype(np.float64)
    for _ in range(3):
        basis = np.linalg.qr(np.linalg.multi_dot([*factors, basis]))[0]
    eigenvectors = np.linalg.eigh(np.linalg.multi_dot([basis.T, *factors, basis]))[1]
    axes = (basis @ eigenvectors[:, ::-1][:, :count]).T
    return np.ascontiguousarray(np.pad(axes, ((0, count - len(axes)), (0, 0))), np.float32)


def compute_exemplar_keys(frames: Floats, rows: Ints, *, length: int) -> tuple[Floats, Floats]:
    """Return the (KEY_SIZE, length * width) axes and the (len(rows), KEY_SIZE) keys. `rows` is ascending."""
    windows = stack_frames(frames, rows[:: len(rows) // _MAX_PCA_SAMPLES + 1], length=length)
    embeddings = np.sqrt(windows / (windows.sum(axis=1, keepdims=True) + 1e-20))
    axes, keys = _compute_principal_axes(embeddings.astype(np.float64), KEY_SIZE), zeros(len(rows), KEY_SIZE)
    axes_by_shift = np.split(axes.T.astype(np.float64), length)
    # The embedding's square root and the projection both apply frame by frame, so the windows are never stacked.
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk_rows = rows[start : start + _CHUNK_ROWS]
        chunk_frames, offsets = frames[chunk_rows[0] + 1 - length : chunk_rows[-1] + 1], chunk_rows - chunk_rows[0]
        roots, frame_sums = np.sqrt(chunk_frames).astype(np.float64), chunk_frames.sum(axis=1)
        projections = sum((roots @ axes_by_shift[shift])[offsets + shift] for shift in range(length))
        window_sums = sum(frame_sums[offsets + shift] for shift in range(length))
        keys[start : start + _CHUNK_ROWS] = projections / np.sqrt(window_sums + 1e-20)[:, None]
    return axes, keys


def _split_nodes(keys: Floats, left_count: int) -> Ints:
    """Order each node of (nodes, size, KEY_SIZE) so that the `left_count` lowest on its principal axis come first."""
    points, size = keys.astype(np.float64), keys.shape[1]
    sums = np.ones((1, size)) @ points
    scatter = points.swapaxes(1, 2) @ points - sums.swapaxes(1, 2) * sums / size
    scatter /= np.abs(scatter).max(axis=(1, 2), keepdims=True) + 1e-30
    principal_axes = np.linalg.matrix_power(scatter, 16).sum(axis=2, keepdims=True)
    return np.argpartition((points @ principal_axes)[..., 0].astype(np.float32), left_count)


def _order_by_leaf(keys: Floats) -> Ints:
    """Return a permutation of the keys in which each run of LEAF_SIZE is a leaf.

    The tree's nodes are ranges of the permutation. They have few distinct sizes, and those of one size split together.
    """
    order, starts_by_size = np.arange(len(keys)), {len(keys): [0]}
    while (size := max(starts_by_size)) > LEAF_SIZE:
        starts, left_count = starts_by_size.pop(size), math.ceil(size / LEAF_SIZE) // 2 * LEAF_SIZE
        positions = np.array(starts)[:, None] + np.arange(size)
        members = order[positions]
        order[positions] = np.take_along_axis(members, _split_nodes(keys.take(members, axis=0), left_count), axis=1)
        starts_by_size.setdefault(left_count, []).extend(starts)
        starts_by_size.setdefault(size - left_count, []).extend(start + left_count for start in starts)
    return order


def _append_norms(points: Floats) -> Floats:
    """Turn (..., count, KEY_SIZE) into (..., KEY_SIZE + 1, count), with a last row of -|point|² / 2."""
    out = np.empty((*points.shape[:-2], KEY_SIZE + 1, points.shape[-2]), np.float32)
    out[..., :KEY_SIZE, :] = points.swapaxes(-1, -2)
    out[..., KEY_SIZE, :] = -0.5 * np.einsum("...k,...k", points, points)
    return out


def build_search_index(frames: Floats, rows: Ints, *, length: int) -> SearchIndex:
    """Index the windows of `length` frames that end at the ascending `rows`."""
    axes, keys = compute_exemplar_keys(frames, rows, length=length)
    padding = -len(rows) % LEAF_SIZE
    members = np.pad(_order_by_leaf(keys), (0, padding)).reshape(-1, LEAF_SIZE)
    points = keys.take(members, axis=0)
    centroids = np.einsum("lnk->lk", points) / LEAF_SIZE
    centroids[-1] = points[-1, : LEAF_SIZE - padding].mean(axis=0)
    leaf_keys = _append_norms(points)
    leaf_keys[-1, KEY_SIZE, LEAF_SIZE - padding :] = -np.inf
    return SearchIndex(axes, _append_norms(centroids), leaf_keys, rows[members])


class SearchBuffers(NamedTuple):
    """Scratch space for `find_nearest`."""

    embedding: Floats  # (length * width,)
    key: Floats  # (KEY_SIZE + 1,), ending in 1
    similarity_scores: Floats  # (max(leaves, LEAF_SIZE),)
    top_leaves: Ints  # (probes,)
    top_leaf_scores: Floats  # (probes,)


def create_search_buffers(index: SearchIndex, *, probes: int) -> SearchBuffers:
    leaf_count = len(index.leaf_keys)
    probes = min(probes, leaf_count)
    return SearchBuffers(
        embedding=zeros(index.axes.shape[1]),
        key=np.ones(KEY_SIZE + 1, np.float32),
        similarity_scores=zeros(max(leaf_count, LEAF_SIZE)),
        top_leaves=np.zeros(probes, np.int64),
        top_leaf_scores=zeros(probes),
    )


@kernel
def insert_top_k(rows: Ints, scores: Floats, row: int, score: np.float32) -> None:
    """Insert into a descending ranking and drop its last entry, which `score` must exceed."""
    position = len(rows) - 1
    while position > 0 and scores[position - 1] < score:
        rows[position], scores[position] = rows[position - 1], scores[position - 1]
        position -= 1
    rows[position], scores[position] = row, score


@kernel
def find_nearest(
    index: SearchIndex,
    buffers: SearchBuffers,
    probes: int,
    window: Floats,
    excluded_range: Ints,
    rows: Ints,
    scores: Floats,
) -> None:
    """Rank into `rows` the exemplars nearest to `window`, outside `excluded_range`. Unfilled `scores` are -inf."""
    scale = np.float32(1) / (sum_vector(window) + np.float32(1e-20))
    for i in range(len(window)):
        buffers.embedding[i] = math.sqrt(window[i] * scale)
    project(buffers.key[:KEY_SIZE], index.axes, buffers.embedding)
    leaf_scores = buffers.similarity_scores[: len(index.leaf_keys)]
    leaf_scores[:] = 0
    accumulate(leaf_scores, buffers.key, index.centroids)
    buffers.top_leaf_scores[:] = -np.inf
    for leaf in range(len(leaf_scores)):
        if leaf_scores[leaf] > buffers.top_leaf_scores[-1]:
            insert_top_k(buffers.top_leaves, buffers.top_leaf_scores, leaf, leaf_scores[leaf])
    scores[:] = -np.inf
    key_scores = buffers.similarity_scores[:LEAF_SIZE]
    for leaf in buffers.top_leaves[:probes]:
        copy(key_scores, index.leaf_keys[leaf, KEY_SIZE])
        accumulate(key_scores, buffers.key[:KEY_SIZE], index.leaf_keys[leaf])
        for i in range(LEAF_SIZE):
            if key_scores[i] > scores[-1] and not excluded_range[0] <= index.leaf_rows[leaf, i] < excluded_range[1]:
                insert_top_k(rows, scores, index.leaf_rows[leaf, i], key_scores[i])
