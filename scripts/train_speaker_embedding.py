"""Train models/speaker-embedding.npz, with which training tells speakers apart.

    python scripts/train_speaker_embedding.py SPEAKERS --cache DIRECTORY

SPEAKERS has a directory of recordings for each speaker. Every sixth LibriSpeech speaker is held out, for setting the
thresholds in rtvc/training/diarization.py. The loss is an additive-margin softmax over speakers and frequency warps.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from rtvc.core.array_types import Floats
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.exemplar.quantization import Codes, quantize_log_magnitudes
from rtvc.training import speaker_embedding as embedding
from rtvc.training.band_features import BAND_COUNT, HOP_MS, compute_log_bands
from rtvc.training.target_analysis import analyse_target, normalize_and_pad

_MAX_SECONDS = 45  # for each speaker
_WARPS = (0.87, 0.93, 1.0, 1.07, 1.14)  # each warp of a speaker is a class of its own
_BATCH_SIZE, _WINDOW_FRAMES, _SAMPLED_FRAMES = 128, 200, 40
_WIDTH, _DIMENSIONS = 256, 64
_MARGIN, _LOGIT_SCALE = 0.15, 20


def load_codes(directory: Path, cache_directory: Path) -> Codes:
    if not (cache_path := cache_directory / f"{directory.name}.npy").exists():
        parts: list[Codes] = []
        for path in find_recordings([directory]):
            samples = read_audio(path, sample_rate=ANALYSIS_RATE)[0][: _MAX_SECONDS * ANALYSIS_RATE]
            padded = normalize_and_pad(samples, ANALYSIS_RATE)
            parameters, speech_mask = analyse_target(padded, ANALYSIS_RATE, hop_ms=HOP_MS, lookahead_ms=0)
            parts.append(quantize_log_magnitudes(parameters.envelopes[speech_mask]))
            if sum(map(len, parts)) * HOP_MS > 1000 * _MAX_SECONDS:
                break
        np.save(cache_path, np.concatenate(parts))
    return np.load(cache_path)


def augment_channel(log_bands: Tensor) -> Tensor:
    """Apply a random gain, equaliser, low-pass filter and noise floor to each (frames, context, bands) example."""
    count, position = len(log_bands), torch.linspace(0, 1, BAND_COUNT)
    basis = torch.cos(torch.pi * torch.arange(8)[:, None] * position)
    response = torch.rand(count, 1) * torch.randn(count, 8) * torch.tensor([1, 1.5, 1, 0.7, 0.5, 0.4, 0.3, 0.3]) @ basis
    cutoff = torch.where(torch.rand(count, 1) < 0.15, 0.72 + 0.28 * torch.rand(count, 1), 2)
    response -= (200 * (position - cutoff)).clamp(0, 12)
    noise = -19 + 8 * torch.rand(count, 1) + torch.randn(count, 3) @ basis[1:4]
    return torch.logaddexp(log_bands + response[:, None, None], noise[:, None, None])


def train_network(speakers: list[Codes], step_count: int) -> nn.Sequential:
    classes: list[Floats] = [compute_log_bands(codes, warp=warp) for codes in speakers for warp in _WARPS]
    rows = [np.flatnonzero(embedding.select_informative_frames(bands)[2:-2]) + 2 for bands in classes]
    input_width = len(embedding.CONTEXT_OFFSETS) * BAND_COUNT
    network = nn.Sequential(
        nn.Linear(input_width, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _DIMENSIONS)
    )
    prototypes = nn.Parameter(0.05 * torch.randn(len(classes), _DIMENSIONS))
    optimizer = torch.optim.AdamW([*network.parameters(), prototypes], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count, pct_start=0.1)
    random = np.random.default_rng(0)
    for step in range(step_count):
        labels, examples = random.integers(len(classes), size=_BATCH_SIZE), []
        for label in labels:
            offsets = random.integers(len(rows[label])) + random.integers(_WINDOW_FRAMES, size=_SAMPLED_FRAMES)
            examples.append(classes[label][rows[label].take(offsets, mode="wrap")[:, None] + embedding.CONTEXT_OFFSETS])
        floor = torch.tensor(embedding.LOG_POWER_FLOOR)
        inputs = torch.logaddexp(augment_channel(torch.from_numpy(np.stack(examples))), floor)
        hidden = network[:-1](((inputs + embedding.INPUT_OFFSET) * embedding.INPUT_SCALE).flatten(2))
        cosines = functional.normalize(network[-1](hidden.mean(dim=1))) @ functional.normalize(prototypes).T
        targets = functional.one_hot(torch.from_numpy(labels), len(classes)).float()
        loss = functional.cross_entropy(_LOGIT_SCALE * (cosines - _MARGIN * targets), targets)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speakers", type=Path)
    parser.add_argument("--cache", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    speakers = {path: load_codes(path, args.cache) for path in sorted(args.speakers.iterdir()) if path.is_dir()}
    held_out = [path for path in speakers if path.name.startswith("libri")][::6]
    torch.manual_seed(0)
    network = train_network([codes for path, codes in speakers.items() if path not in held_out], args.steps)
    np.savez_compressed(embedding.WEIGHTS_PATH, *(tensor.detach().half().numpy() for tensor in network.parameters()))


if __name__ == "__main__":
    main()
