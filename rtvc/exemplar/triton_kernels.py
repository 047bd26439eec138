"""Triton kernels for the pruned and dense solvers. `triton_solver` allocates their buffers and launches them.

Upper-case parameters are compile-time block sizes: powers of two that cover the run-time counts.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-def"
import triton
import triton.language as tl

from rtvc.exemplar import dense_solver, search_index, solver

KEY_SIZE = tl.constexpr(search_index.KEY_SIZE)
LEAF_SIZE = tl.constexpr(solver.LEAF_SIZE)
GROUP_SIZE = tl.constexpr(64)  # leaves that share one maximum score
STREAM_BLOCK = tl.constexpr(16)  # the minimum height of tl.dot
_FEATURE_BLOCK = tl.constexpr(64)
_EPSILON = tl.constexpr(float(solver.EPSILON))
_MIN_ACTIVATION = tl.constexpr(dense_solver.MIN_ACTIVATION)
_NEGATIVE_INFINITY = tl.constexpr(float("-inf"))
_MAX_INT32 = tl.constexpr(2**31 - 1)


@triton.jit(do_not_specialize=["group_count", "groups_per_program"])
def score_leaves(
    windows: tl.tensor,  # (batch, window_size)
    frame_count: tl.tensor,  # (1,)
    axes: tl.tensor,  # (window_size, KEY_SIZE)
    centroids: tl.tensor,  # (groups, KEY_SIZE + 1, GROUP_SIZE)
    keys: tl.tensor,  # out: (batch, KEY_SIZE)
    leaf_scores: tl.tensor,  # out: (batch, groups, GROUP_SIZE)
    group_scores: tl.tensor,  # out: (batch, groups)
    window_size: tl.tensor,
    group_count: tl.tensor,
    groups_per_program: tl.tensor,
) -> None:
    """Score every leaf's centroid. The grid is (ranges of groups, blocks of streams), so one stream fills the GPU."""
    stream_count = tl.load(frame_count).to(tl.int32)
    if tl.program_id(1) * STREAM_BLOCK >= stream_count:
        return
    streams = tl.program_id(1) * STREAM_BLOCK + tl.arange(0, STREAM_BLOCK)
    is_active = streams < stream_count
    dimensions, members = tl.arange(0, KEY_SIZE), tl.arange(0, GROUP_SIZE)
    key, window_sum = tl.zeros((STREAM_BLOCK, KEY_SIZE), tl.float32), tl.zeros((STREAM_BLOCK,), tl.float32)
    for start in range(0, window_size, _FEATURE_BLOCK):
        features = start + tl.arange(0, _FEATURE_BLOCK)
        in_window = features < window_size
        x_mask = is_active[:, None] & in_window[None, :]
        x = tl.load(windows + streams[:, None] * window_size + features[None, :], mask=x_mask, other=0.0)
        axes_tile = tl.load(axes + features[:, None] * KEY_SIZE + dimensions[None, :], in_window[:, None], other=0.0)
        key = tl.dot(tl.sqrt(x), axes_tile, key, input_precision="ieee")
        window_sum += tl.sum(x, 1)
    key = key / tl.sqrt(window_sum + 1e-20)[:, None]
    if tl.program_id(0) == 0:
        tl.store(keys + streams[:, None] * KEY_SIZE + dimensions[None, :], key, mask=is_active[:, None])
    first_group = tl.program_id(0) * groups_per_program
    for group in range(first_group, tl.minimum(first_group + groups_per_program, group_count)):
        group_centroids = centroids + group * (KEY_SIZE + 1) * GROUP_SIZE + members[None, :]
        scores = tl.dot(key, tl.load(group_centroids + dimensions[:, None] * GROUP_SIZE), input_precision="ieee")
        scores += tl.load(group_centroids + KEY_SIZE * GROUP_SIZE)
        offsets = streams * group_count + group
        tl.store(leaf_scores + offsets[:, None] * GROUP_SIZE + members[None, :], scores, mask=is_active[:, None])
        tl.store(group_scores + offsets, tl.max(scores, 1), mask=is_active)


@triton.jit
def _select_top_k(scores: tl.tensor, ids: tl.tensor, k: tl.tensor, scratch: tl.tensor, K_BLOCK: tl.constexpr):
    """Return the `ids` of the `k` largest `scores` above -inf, unordered, and a mask of the filled entries.

    Bisection finds the k-th score in about a dozen reductions, and a prefix sum compacts the ids through `scratch`.
    """
    is_valid = scores > _NEGATIVE_INFINITY
    bits = scores.to(tl.int32, bitcast=True)
    ordinals = tl.where(is_valid, bits ^ ((bits >> 31) & _MAX_INT32), -_MAX_INT32)  # integers in the scores' order
    low, high = tl.min(tl.where(is_valid, ordinals, _MAX_INT32), 0), tl.max(ordinals, 0) + 1
    low_count = tl.sum(is_valid.to(tl.int32), 0)  # the ordinals at or above `low`
    high_count = low_count * 0  # those at or above `high`, always fewer than k
    while (low_count > k) & (low < high - 1):
        middle = (low & high) + ((low ^ high) >> 1)  # the mean, without overflow
        count = tl.sum((ordinals >= middle).to(tl.int32), 0)
        is_low = count >= k
        low, low_count = tl.where(is_low, middle, low), tl.where(is_low, count, low_count)
        high, high_count = tl.where(is_low, high, middle), tl.where(is_low, high_count, count)
    # Entries at or above `high` come first; those in [low, high) fill the rest. One scan counts both, in 16 bits each.
    is_high, is_selected = ordinals >= high, ordinals >= low
    counts = tl.cumsum(tl.where(is_high, 1, is_selected.to(tl.int32) << 16), 0)
    positions = tl.where(is_high, counts & 0xFFFF, high_count + (counts >> 16)) - 1
    tl.store(scratch + positions, ids, mask=is_selected & (positions < k))
    tl.debug_barrier()
    is_filled = tl.arange(0, K_BLOCK) < tl.minimum(low_count, k)
    return tl.load(scratch + tl.arange(0, K_BLOCK), mask=is_filled, other=0), is_filled


@triton.jit
def _select_members(scores: tl.tensor, parents: tl.tensor, k: tl.tensor, scratch: tl.tensor, K_BLOCK: tl.constexpr):
    """Apply `_select_top_k` to (parents, members) scores. An id is parent * members + member."""
    ids = parents[:, None] * scores.shape[1] + tl.arange(0, scores.shape[1])[None, :]
    return _select_top_k(tl.reshape(scores, (scores.numel,)), tl.reshape(ids, (scores.numel,)), k, scratch, K_BLOCK)


@triton.jit(do_not_specialize=["group_count", "length", "probes", "candidates", "successors", "iterations"])
def solve_pruned(
    windows: tl.tensor,  # (batch, window_size)
    states: tl.tensor,  # (batch, 2, successors)
    frame_count: tl.tensor,
    keys: tl.tensor,
    leaf_scores: tl.tensor,
    group_scores: tl.tensor,
    leaf_keys: tl.tensor,
    leaf_rows: tl.tensor,
    frames: tl.tensor,
    usable: tl.tensor,
    sums: tl.tensor,
    scratch: tl.tensor,  # (batch, 2 * PROBE_BLOCK + SLOT_BLOCK)
    out_rows: tl.tensor,
    out_weights: tl.tensor,
    out_reconstructions: tl.tensor,
    out_states: tl.tensor,
    window_size: tl.tensor,
    width: tl.tensor,
    length: tl.tensor,
    group_count: tl.tensor,
    probes: tl.tensor,
    candidates: tl.tensor,
    successors: tl.tensor,
    iterations: tl.tensor,
    sparsity: tl.tensor,
    warm_start_weight: tl.tensor,
    GROUP_BLOCK: tl.constexpr,
    PROBE_BLOCK: tl.constexpr,
    SLOT_BLOCK: tl.constexpr,
    WINDOW_BLOCK: tl.constexpr,
) -> None:
    """Search, warm start and equation 8 for one frame, one program for each stream. Follows `score_leaves`."""
    stream = tl.program_id(0)
    if stream >= tl.load(frame_count).to(tl.int32):
        return
    scratch += stream * (2 * PROBE_BLOCK + SLOT_BLOCK)

    # The best `probes` leaves all lie in the `probes` groups with the best maxima.
    groups = tl.arange(0, GROUP_BLOCK)
    maxima = tl.load(group_scores + stream * group_count + groups, mask=groups < group_count, other=_NEGATIVE_INFINITY)
    top_groups, is_group = _select_top_k(maxima, groups, probes, scratch, PROBE_BLOCK)
    score_offsets = (stream * group_count + top_groups[:, None]) * GROUP_SIZE + tl.arange(0, GROUP_SIZE)[None, :]
    scores = tl.load(leaf_scores + score_offsets, mask=is_group[:, None], other=_NEGATIVE_INFINITY)
    top_leaves, is_leaf = _select_members(scores, top_groups, probes, scratch + PROBE_BLOCK, PROBE_BLOCK)
    key_pointers = leaf_keys + top_leaves[:, None] * ((KEY_SIZE + 1) * LEAF_SIZE) + tl.arange(0, LEAF_SIZE)[None, :]
    key_scores = tl.load(key_pointers + KEY_SIZE * LEAF_SIZE, mask=is_leaf[:, None], other=_NEGATIVE_INFINITY)
    for dimension in tl.static_range(KEY_SIZE):
        coordinates = tl.load(key_pointers + dimension * LEAF_SIZE, mask=is_leaf[:, None], other=0.0)
        key_scores += tl.load(keys + stream * KEY_SIZE + dimension) * coordinates
    entries, is_candidate = _select_members(key_scores, top_leaves, candidates, scratch + 2 * PROBE_BLOCK, SLOT_BLOCK)

    # Warm start. Unused slots get the index's first row, with no activation.
    slots = tl.arange(0, SLOT_BLOCK)
    in_state = (slots >= candidates) & (slots < candidates + successors)
    state_pointers = states + stream * 2 * successors + slots - candidates
    top_rows = tl.load(state_pointers, mask=in_state, other=0.0).to(tl.int32)
    top_activations = tl.load(state_pointers + successors, mask=in_state, other=0.0)
    rows = tl.where(top_activations > 0, top_rows + 1, tl.load(leaf_rows + entries).to(tl.int32))
    successor_h = warm_start_weight * top_activations / (tl.sum(top_activations, 0) + _EPSILON)
    duplicate_mask = is_candidate[:, None] & (rows[:, None] == rows[None, :])
    candidate_h = (1 - warm_start_weight) / candidates + tl.sum(tl.where(duplicate_mask, successor_h[None, :], 0.0), 1)
    h = tl.where(is_candidate, candidate_h, tl.where(tl.max(duplicate_mask.to(tl.int32), 0) > 0, 0.0, successor_h))

    # Equation 8, with the selected exemplars held in registers.
    features = tl.arange(0, WINDOW_BLOCK)
    in_window, in_slots = features < window_size, slots < candidates + successors
    x = tl.load(windows + stream * window_size + features, mask=in_window, other=0.0)
    starts = (rows + 1 - length).to(tl.int64) * width
    a = tl.load(frames + starts[:, None] + features[None, :], mask=in_slots[:, None] & in_window[None, :], other=0.0)
    denominator = tl.load(sums + rows) + sparsity + _EPSILON
    has_successor = tl.load(usable + rows + 1) != 0
    for _ in range(iterations):
        ratio = x / (tl.sum(h[:, None] * a, 0) + _EPSILON)
        h *= tl.sum(a * ratio[None, :], 1) / denominator
        h = tl.where(h > _EPSILON, h, 0.0)
    reconstruction = tl.sum(h[:, None] * a, 0) + _EPSILON
    tl.store(out_reconstructions + stream * window_size + features, reconstruction, mask=in_window)
    tl.store(out_rows + stream * (candidates + successors) + slots, rows.to(tl.int64), mask=in_slots)
    tl.store(out_weights + stream * (candidates + successors) + slots, h, mask=in_slots)

    # The next state. Ties go to the lower slot, so the ranks are a permutation.
    eligible_h = tl.where(has_successor, h, 0.0)
    is_tied_earlier = (eligible_h[None, :] == eligible_h[:, None]) & (slots[None, :] < slots[:, None])
    ranks = tl.sum(((eligible_h[None, :] > eligible_h[:, None]) | is_tied_earlier).to(tl.int32), 1)
    next_state_pointers = out_states + stream * 2 * successors + ranks
    tl.store(next_state_pointers, rows.to(tl.float32), mask=ranks < successors)
    tl.store(next_state_pointers + successors, eligible_h, mask=ranks < successors)


@triton.jit(do_not_specialize=["exemplar_count"])
def update_dense(
    windows: tl.tensor,  # (batch, window_size)
    frame_count: tl.tensor,
    matrix: tl.tensor,  # (exemplars padded to EXEMPLAR_BLOCK, WINDOW_BLOCK): Aᵀ, padded with zeros
    denominators: tl.tensor,  # (exemplars,)
    weights: tl.tensor,  # (batch, exemplars): h, updated in place
    current_sums: tl.tensor,  # (batch, WINDOW_BLOCK): A h
    next_sums: tl.tensor,  # zero on entry; receives A h for the updated h
    stale_sums: tl.tensor,  # is set to zero, to be the next launch's next_sums
    window_size: tl.tensor,
    exemplar_count: tl.tensor,
    EXEMPLAR_BLOCK: tl.constexpr,
    WINDOW_BLOCK: tl.constexpr,
) -> None:
    """One iteration of equation 8. The grid is (blocks of exemplars, interleaved sets of frames).

    The sums are float64, so that the order of the atomic additions is below float32's rounding.
    """
    active_count = tl.load(frame_count).to(tl.int32)
    if tl.program_id(1) >= active_count:
        return
    exemplars, features = tl.program_id(0) * EXEMPLAR_BLOCK + tl.arange(0, EXEMPLAR_BLOCK), tl.arange(0, WINDOW_BLOCK)
    is_exemplar, in_window = exemplars < exemplar_count, features < window_size
    a = tl.load(matrix + exemplars[:, None] * WINDOW_BLOCK + features[None, :])
    denominator = tl.load(denominators + exemplars, mask=is_exemplar, other=1.0)
    for frame in range(tl.program_id(1), active_count, tl.num_programs(1)):
        sum_offsets, weight_pointers = frame * WINDOW_BLOCK + features, weights + frame * exemplar_count + exemplars
        x = tl.load(windows + frame * window_size + features, mask=in_window, other=0.0)
        h = tl.load(weight_pointers, mask=is_exemplar, other=0.0)
        ratio = x / (tl.load(current_sums + sum_offsets).to(tl.float32) + _EPSILON)
        h *= tl.sum(a * ratio[None, :], 1) / denominator
        h = tl.where(h > _MIN_ACTIVATION, h, 0.0)
        partial_sums = tl.sum(h[:, None] * a, 0)
        tl.debug_barrier()  # several warps load each weight, and one of them stores it
        tl.store(weight_pointers, h, mask=is_exemplar)
        tl.atomic_add(next_sums + sum_offsets, partial_sums.to(tl.float64), mask=in_window, sem="relaxed")
        if tl.program_id(0) == 0:
            tl.store(stale_sums + sum_offsets, tl.zeros((WINDOW_BLOCK,), tl.float64))
