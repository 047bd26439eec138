"""The pruned and dense steps in torch operations: the reference for the Triton kernels, and the step without Triton."""

import torch
from torch import Tensor

from rtvc.exemplar.dense_solver import apply_multiplicative_updates
from rtvc.exemplar.device_step import DeviceStep, StepInputs, StepOutputs, StepShape, TransferOptions, upload_arrays
from rtvc.exemplar.dictionary import Dictionary, build_dense_matrix
from rtvc.exemplar.search_index import KEY_SIZE
from rtvc.exemplar.solver import EPSILON, SolverSettings


def _store_results(outputs: StepOutputs, rows: Tensor, weights: Tensor, reconstructions: Tensor) -> None:
    outputs.rows.copy_(rows)
    outputs.weights.copy_(weights)
    outputs.reconstructions.copy_(reconstructions)


class TorchPrunedStep(DeviceStep):
    def __init__(self, dictionary: Dictionary, settings: SolverSettings, *, device: str, batch_size: int) -> None:
        self._settings = settings
        self._frames, self._usable, self._sums = upload_arrays(
            device, dictionary.frames, dictionary.usable, dictionary.sums
        )
        self._axes, self._centroids, self._leaf_keys, self._leaf_rows = upload_arrays(device, *dictionary.search_index)
        self._frame_offsets = torch.arange(1 - dictionary.length, 1, device=device)
        shape = StepShape(batch_size, dictionary.window_size, settings.slot_count, settings.successors)
        super().__init__(shape, device, TransferOptions())

    def _find_candidates(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (batch, candidates) nearest rows, and a mask that is false for the index's padding."""
        key = (x / (x.sum(1, keepdim=True) + 1e-20)).sqrt() @ self._axes.T
        leaf_scores = torch.addmm(self._centroids[KEY_SIZE], key, self._centroids[:KEY_SIZE])
        leaves = leaf_scores.topk(min(self._settings.probes, len(self._leaf_keys))).indices
        keys = self._leaf_keys[leaves]
        key_scores = ((key[:, None, None] @ keys[:, :, :KEY_SIZE])[:, :, 0] + keys[:, :, KEY_SIZE]).flatten(1)
        # A small dictionary may have fewer keys than candidates.
        padding = 0, max(self._settings.candidates - key_scores.shape[1], 0)
        scores, indices = torch.nn.functional.pad(key_scores, padding, value=-torch.inf).topk(self._settings.candidates)
        rows = self._leaf_rows[leaves].flatten(1).gather(1, indices.clamp(max=key_scores.shape[1] - 1))
        return rows, scores > -torch.inf

    def _initialize_activations(self, candidates: Tensor, is_valid: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        warm_start_weight, top_rows, top_activations = self._settings.warm_start_weight, states[:, 0], states[:, 1]
        successor_rows = torch.where(top_activations > 0, top_rows.long() + 1, candidates[:, :1])
        successor_h = warm_start_weight * top_activations / (top_activations.sum(1, keepdim=True) + float(EPSILON))
        duplicate_mask = (candidates[:, :, None] == successor_rows[:, None]) & is_valid[:, :, None]
        candidate_h = is_valid * ((1 - warm_start_weight) / candidates.shape[1])
        candidate_h += (duplicate_mask * successor_h[:, None]).sum(2)
        h = torch.cat([candidate_h, successor_h * ~duplicate_mask.any(1)], 1)
        return torch.cat([candidates, successor_rows], 1), h

    def _launch(self, inputs: StepInputs, outputs: StepOutputs) -> None:
        x, settings = inputs.windows, self._settings
        rows, h = self._initialize_activations(*self._find_candidates(x), inputs.states)
        a = self._frames[rows[..., None] + self._frame_offsets].flatten(2)
        denominator = self._sums[rows][:, None] + settings.sparsity + float(EPSILON)
        h = apply_multiplicative_updates(h[:, None], a, x[:, None], denominator, settings.iterations)
        top_activations, top_slots = (h[:, 0] * self._usable[rows + 1]).topk(settings.successors)
        outputs.states.copy_(torch.stack([rows.gather(1, top_slots).float(), top_activations], 1))
        _store_results(outputs, rows, h[:, 0], (h @ a)[:, 0] + float(EPSILON))


class TorchDenseStep(DeviceStep):
    def __init__(self, dictionary: Dictionary, settings: SolverSettings, *, device: str, batch_size: int) -> None:
        self._rows, self._a = upload_arrays(device, *build_dense_matrix(dictionary))
        self._denominator, self._iterations = self._a.sum(1) + settings.sparsity + float(EPSILON), settings.iterations
        super().__init__(StepShape(batch_size, dictionary.window_size, len(self._rows), 0), device, TransferOptions())

    def _launch(self, inputs: StepInputs, outputs: StepOutputs) -> None:
        h = torch.ones_like(outputs.weights)
        h = apply_multiplicative_updates(h, self._a, inputs.windows, self._denominator, self._iterations)
        _store_results(outputs, self._rows, h, h @ self._a)
