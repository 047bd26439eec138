"""The encoder's spectral targets: each frame's speaker-normalised mel-cepstrum, voicing and relative F0.

The teacher's features depend on future context that a causal student lacks. The spectrum retains the acoustic detail
from which a listener identifies the phone. It is normalised in two steps: vocal tract length normalisation (VTLN),
then subtraction of the difference between this speaker's and the mean speaker's predicted mel-cepstrum.
"""

import numpy as np
import torch
from rich.progress import track
from torch import Tensor, nn

from rtvc.conversion.formant_shift import shift_formants
from rtvc.dsp.mel import build_cepstral_basis
from rtvc.training.target_analysis import analyse_target
from rtvc.vocoder.envelope import get_bin_count
from scripts.encoder.teacher import TEACHER_WIDTH, Speaker
from scripts.networks.tensor_ops import SAMPLE_RATE

SPECTRAL_HOP_LENGTH = 160  # frame k is centred on sample (k + 1) * SPECTRAL_HOP_LENGTH
_CEPSTRAL_ORDER = 31
SPECTRAL_WIDTH = _CEPSTRAL_ORDER + 3  # the mel-cepstrum, the voicing, and log F0 relative to the speaker's median
# Coefficients above the 19th depend on the vocal tract length, which the student estimates poorly.
SPECTRAL_EXPORT_MASK = torch.tensor([1.0] * 20 + [0.0] * (_CEPSTRAL_ORDER - 19) + [1.0] * 2)
_BIN_COUNT = get_bin_count(SAMPLE_RATE)
_WARP_SEMITONES = np.arange(-4, 4.1, 0.25)
_MAX_VTLN_FRAMES = 1500  # per speaker
_OFFSET_MODEL_STEPS = 3000
_OFFSET_MODEL_BATCH_SIZE = 1024
_OFFSET_MODEL_WIDTH = 384
_SPEAKER_EMBEDDING_WIDTH = 48


class SpeakerOffsetModel(nn.Module):
    """Predicts the mel-cepstrum from three frames of teacher features, conditioned on a speaker embedding."""

    def __init__(self, speaker_count: int) -> None:
        super().__init__()
        self.speaker_embeddings = nn.Parameter(0.01 * torch.randn(speaker_count, _SPEAKER_EMBEDDING_WIDTH))
        self.input_layer = nn.Linear(3 * TEACHER_WIDTH, _OFFSET_MODEL_WIDTH)
        self.hidden_layer = nn.Linear(_OFFSET_MODEL_WIDTH, _OFFSET_MODEL_WIDTH)
        self.conditioning_layer = nn.Linear(_SPEAKER_EMBEDDING_WIDTH, 2 * _OFFSET_MODEL_WIDTH)
        self.output_layer = nn.Linear(_OFFSET_MODEL_WIDTH + _SPEAKER_EMBEDDING_WIDTH, _CEPSTRAL_ORDER + 1)

    def forward(self, features: Tensor, speaker_embeddings: Tensor) -> Tensor:
        shift, gain = self.conditioning_layer(speaker_embeddings).chunk(2, dim=1)
        hidden = self.hidden_layer((self.input_layer(features) + shift).relu()).relu() * (1 + gain)
        return self.output_layer(torch.cat([hidden, speaker_embeddings], dim=1))


def _stack_teacher_features(speaker: Speaker, frame_indices: Tensor) -> Tensor:
    """Return (frames, 3 * TEACHER_WIDTH): the teacher's previous, current and next frame at each spectral frame."""
    centre_samples = (frame_indices + 1) * SPECTRAL_HOP_LENGTH
    return torch.cat([speaker.interpolate_features(centre_samples, offset) for offset in (-1, 0, 1)], dim=1)


def _build_warp_matrices() -> Tensor:
    """Return (warps, bins, order + 1): for each formant shift, the map from a log envelope to its mel-cepstrum."""
    analysis, _ = build_cepstral_basis(bins=_BIN_COUNT, sample_rate=SAMPLE_RATE, order=_CEPSTRAL_ORDER)
    matrices = []
    for semitones in _WARP_SEMITONES:
        shift_matrix = np.eye(_BIN_COUNT, dtype=np.float32)
        shift_formants(shift_matrix, semitones, np.empty(_BIN_COUNT, np.float32))
        matrices.append(shift_matrix @ analysis.T)
    return torch.from_numpy(np.stack(matrices))


def _estimate_warp_indices(voiced_frames: list[tuple[Tensor, Tensor]], warp_matrices: Tensor) -> list[int]:
    """Return each speaker's index into `warp_matrices`, given its (teacher features, log envelopes).

    Alternates between fitting one ridge regression from features to warped mel-cepstra over all speakers, and
    selecting for each speaker the warp with the highest cosine similarity to the prediction.
    """
    centred = [(features - features.mean(dim=0), logs - logs.mean(dim=0)) for features, logs in voiced_frames]
    inputs, warp_matrices = torch.cat([features for features, _ in centred]), warp_matrices[..., 2:21]
    gram_matrix, warp_indices = inputs.T @ inputs + torch.eye(inputs.shape[1]), [len(warp_matrices) // 2] * len(centred)
    for _ in range(4):
        targets = [logs @ warp_matrices[index] for (_, logs), index in zip(centred, warp_indices, strict=True)]
        weights = torch.linalg.solve(gram_matrix, inputs.T @ torch.cat(targets))
        warp_indices = [
            int(torch.cosine_similarity((logs @ warp_matrices).flatten(1), (features @ weights).flatten()).argmax())
            for features, logs in centred
        ]
    return warp_indices


def _fit_speaker_offset_model(speakers: list[Speaker], cepstra: list[Tensor], device: str) -> SpeakerOffsetModel:
    model = SpeakerOffsetModel(len(speakers)).to(device)
    frame_counts = torch.tensor([len(frames) for frames in cepstra])
    frame_indices = [torch.randint(int(count), (int(40 * count**0.5),)) for count in frame_counts]
    features = torch.cat([_stack_teacher_features(*pair).half() for pair in zip(speakers, frame_indices, strict=True)])
    targets = torch.cat([frames[indices] for frames, indices in zip(cepstra, frame_indices, strict=True)])
    speaker_indices = torch.repeat_interleave(torch.tensor([len(indices) for indices in frame_indices]))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    for step in track(range(_OFFSET_MODEL_STEPS), "Fitting speaker offsets"):
        rows = torch.randint(len(speaker_indices), (_OFFSET_MODEL_BATCH_SIZE,))
        with torch.autocast(device, torch.bfloat16):
            outputs = model(features[rows].to(device, torch.bfloat16), model.speaker_embeddings[speaker_indices[rows]])
        optimizer.zero_grad()
        (outputs.float() - targets[rows].to(device)).square().mean().backward()
        optimizer.param_groups[0]["lr"] = 4e-3 * min(step / 50, 1 - step / _OFFSET_MODEL_STEPS)
        optimizer.step()
    return model.cpu().requires_grad_(False)


def _compute_prosody_features(f0: Tensor) -> Tensor:
    """Return (frames, 2): the voicing and log F0 relative to its median, scaled to about unit variance."""
    voiced_mask = f0 > 0
    octaves = torch.where(voiced_mask, torch.log2(f0 / f0[voiced_mask].median()), 0).clamp(-0.7, 0.7)
    return torch.stack([3 * voiced_mask.float(), 4 * octaves], dim=1)


def compute_spectral_targets(speakers: list[Speaker], device: str) -> dict[str, Tensor]:
    """Return (frames, SPECTRAL_WIDTH) by speaker name, in float16, with about unit variance."""
    f0_contours, envelopes, voiced_frames = [], [], []
    hop_ms = 1000 * SPECTRAL_HOP_LENGTH // SAMPLE_RATE
    for speaker in track(speakers, "Analysing spectra"):
        samples = speaker.samples.float().numpy()
        parameters, _ = analyse_target(samples, SAMPLE_RATE, hop_ms=hop_ms, lookahead_ms=0, denoise=False)
        f0_contours.append(torch.from_numpy(parameters.f0))
        envelopes.append(torch.from_numpy(np.logaddexp(parameters.envelopes, -10)).half())
        voiced_indices = f0_contours[-1].nonzero()[:, 0]
        voiced_indices = voiced_indices[:: len(voiced_indices) // _MAX_VTLN_FRAMES + 1]
        voiced_frames.append((_stack_teacher_features(speaker, voiced_indices), envelopes[-1][voiced_indices].float()))
    warp_matrices = _build_warp_matrices()
    warp_indices = _estimate_warp_indices(voiced_frames, warp_matrices)
    cepstra = [logs.float() @ warp_matrices[index] for logs, index in zip(envelopes, warp_indices, strict=True)]
    # Partial variance normalisation: the high coefficients carry phonetic information, but also more noise.
    standard_deviation, mean = torch.std_mean(torch.cat(cepstra), dim=0)
    cepstra = [(frames - mean) / (standard_deviation * standard_deviation.mean()).sqrt() for frames in cepstra]
    model, targets = _fit_speaker_offset_model(speakers, cepstra, device), []
    mean_embedding = model.speaker_embeddings.mean(dim=0)
    for speaker, frames, embedding, f0 in zip(speakers, cepstra, model.speaker_embeddings, f0_contours, strict=True):
        features = _stack_teacher_features(speaker, torch.arange(len(f0)))
        speaker_prediction = model(features, embedding.expand(len(f0), -1))
        mean_prediction = model(features, mean_embedding.expand(len(f0), -1))
        targets.append(torch.cat([frames - speaker_prediction + mean_prediction, _compute_prosody_features(f0)], dim=1))
    mean_target = torch.cat(targets).mean(dim=0)
    return {speaker.name: (frames - mean_target).half() for speaker, frames in zip(speakers, targets, strict=True)}
