"""The pruned and dense steps as Triton kernels. With TRITON_INTERPRET=1 they also run on the CPU, for tests."""

import numpy as np
import torch
from triton import cdiv, next_power_of_2

from rtvc.core.array_types import Floats
from rtvc.exemplar import triton_kernels
from rtvc.exemplar.device_step import DeviceStep, StepInputs, StepOutputs, StepShape, TransferOptions, upload_arrays
from rtvc.exemplar.dictionary import Dictionary, build_dense_matrix
from rtvc.exemplar.search_index import KEY_SIZE
from rtvc.exemplar.solver import EPSILON, SolverSettings

_GROUP_SIZE, _STREAM_BLOCK = triton_kernels.GROUP_SIZE.value, triton_kernels.STREAM_BLOCK.value
_MIN_GROUP_BLOCK = 256  # dictionaries of up to 2²⁰ exemplars share one compiled kernel
_SCORING_PROGRAM_COUNT = 512  # a few for each multiprocessor of a large GPU
_MAX_TILE_SIZE = 32_768  # the floats that one program can hold in registers
_MAX_PROBES, _MAX_SLOTS = 64, 128
_MAX_DENSE_WINDOW_SIZE = 2048
_COMPILE_OPTIONS = {"enable_fp_fusion": True}  # not the default in every Triton release
_PRUNED_TRANSFER_OPTIONS = TransferOptions(zero_copy_outputs=True)


def _group_centroids(centroids: Floats) -> Floats:
    """Rearrange (KEY_SIZE + 1, leaves) as (groups, KEY_SIZE + 1, GROUP_SIZE), with padding that scores -inf."""
    padded = np.pad(centroids, ((0, 0), (0, -centroids.shape[1] % _GROUP_SIZE)))
    padded[KEY_SIZE, centroids.shape[1] :] = -np.inf
    return padded.reshape(KEY_SIZE + 1, -1, _GROUP_SIZE).swapaxes(0, 1)


class TritonPrunedStep(DeviceStep):
    """Two launches: `score_leaves` over the whole GPU, then `solve_pruned` with one program for each stream."""

    @staticmethod
    def fits_in_registers(dictionary: Dictionary, settings: SolverSettings) -> bool:
        tile_size = next_power_of_2(settings.slot_count) * next_power_of_2(dictionary.window_size)
        return tile_size <= _MAX_TILE_SIZE and settings.probes <= _MAX_PROBES and settings.slot_count <= _MAX_SLOTS

    def __init__(
        self,
        dictionary: Dictionary,
        settings: SolverSettings,
        *,
        device: str,
        batch_size: int,
        warp_count: int = 8,
        max_registers: int | None = None,
        options: TransferOptions = _PRUNED_TRANSFER_OPTIONS,
    ) -> None:
        index = dictionary.search_index
        self._axes, self._centroids = upload_arrays(device, index.axes.T, _group_centroids(index.centroids))
        self._dictionary_tensors = upload_arrays(
            device, index.leaf_keys, index.leaf_rows, dictionary.frames, dictionary.usable.view("u1"), dictionary.sums
        )
        group_count, stream_block_count = len(self._centroids), cdiv(batch_size, _STREAM_BLOCK)
        groups_per_program = cdiv(group_count * stream_block_count, _SCORING_PROGRAM_COUNT)
        self._scoring_grid = cdiv(group_count, groups_per_program), stream_block_count
        self._scoring_counts = dictionary.window_size, group_count, groups_per_program
        self._search_tensors = [
            torch.zeros(batch_size, size, device=device) for size in (KEY_SIZE, group_count * _GROUP_SIZE, group_count)
        ]
        probe_block, slot_block = next_power_of_2(settings.probes), next_power_of_2(settings.slot_count)
        self._scratch = torch.zeros(batch_size, 2 * probe_block + slot_block, dtype=torch.int32, device=device)
        self._parameters = {
            "window_size": dictionary.window_size,
            "width": dictionary.frames.shape[1],
            "length": dictionary.length,
            "group_count": group_count,
            "probes": settings.probes,
            "candidates": settings.candidates,
            "successors": settings.successors,
            "iterations": settings.iterations,
            "sparsity": float(settings.sparsity),
            "warm_start_weight": float(settings.warm_start_weight),
            "GROUP_BLOCK": max(next_power_of_2(group_count), _MIN_GROUP_BLOCK),
            "PROBE_BLOCK": probe_block,
            "SLOT_BLOCK": slot_block,
            "WINDOW_BLOCK": next_power_of_2(dictionary.window_size),
            "num_warps": warp_count,
            "maxnreg": max_registers,
            **_COMPILE_OPTIONS,
        }
        shape = StepShape(batch_size, dictionary.window_size, settings.slot_count, settings.successors)
        super().__init__(shape, device, options)

    def _launch(self, inputs: StepInputs, outputs: StepOutputs) -> None:
        triton_kernels.score_leaves[self._scoring_grid](
            inputs.windows,
            inputs.frame_count,
            self._axes,
            self._centroids,
            *self._search_tensors,
            *self._scoring_counts,
            **_COMPILE_OPTIONS,
        )
        triton_kernels.solve_pruned[(self.shape.batch_size,)](
            *inputs, *self._search_tensors, *self._dictionary_tensors, self._scratch, *outputs, **self._parameters
        )


class TritonDenseStep(DeviceStep):
    """One launch for each iteration, since every exemplar's update needs the sum over all exemplars."""

    @staticmethod
    def fits_in_registers(dictionary: Dictionary, settings: SolverSettings) -> bool:
        return dictionary.window_size <= _MAX_DENSE_WINDOW_SIZE

    def __init__(
        self,
        dictionary: Dictionary,
        settings: SolverSettings,
        *,
        device: str,
        batch_size: int,
        tile_size: int = 16_384,
        warp_count: int = 8,
        concurrent_frames: int = 4,
    ) -> None:
        rows, matrix = build_dense_matrix(dictionary)
        window_size, window_block = dictionary.window_size, next_power_of_2(dictionary.window_size)
        exemplar_block = min(tile_size // window_block, 64)
        padded = np.pad(matrix, ((0, -len(rows) % exemplar_block), (0, window_block - window_size)))
        denominators = matrix.sum(axis=1) + np.float32(settings.sparsity) + EPSILON
        initial_sums = np.zeros((3, 1, window_block))
        initial_sums[0] = padded.sum(axis=0, dtype=np.float64)  # A h for h = 1
        self._rows, self._matrix, self._denominators, self._initial_sums = upload_arrays(
            device, rows, padded, denominators, initial_sums
        )
        self._sums = torch.zeros(3, batch_size, window_block, dtype=torch.float64, device=device)
        self._grid = len(padded) // exemplar_block, min(concurrent_frames, batch_size)
        self._parameters = window_size, len(rows), exemplar_block, window_block
        self._iterations, self._options = settings.iterations, {"num_warps": warp_count, **_COMPILE_OPTIONS}
        super().__init__(StepShape(batch_size, window_size, len(rows), 0), device, TransferOptions())

    def _launch(self, inputs: StepInputs, outputs: StepOutputs) -> None:
        outputs.rows.copy_(self._rows)
        outputs.weights.fill_(1)
        sums = self._sums.copy_(self._initial_sums).unbind()
        tensors = inputs.windows, inputs.frame_count, self._matrix, self._denominators, outputs.weights
        for _ in range(self._iterations):
            triton_kernels.update_dense[self._grid](*tensors, *sums, *self._parameters, **self._options)
            sums = *sums[1:], sums[0]
        outputs.reconstructions.copy_(sums[0][:, : self.shape.window_size])
