"""Train the prosody network: F0, voicing, clean power and speech presence, from degraded speech.

python -m scripts.networks.train_prosody SPEECH --noise FILE... --work DIRECTORY --seconds 2500 --out models/prosody.npz
"""

import random
from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtvc.nn import prosody_layout as layout
from rtvc.nn.network_file import save_network
from scripts.networks import optimization
from scripts.networks.corpus import load_corpus
from scripts.networks.degradation import Degrader
from scripts.networks.models import Convolution, ResidualLstm, export_layers, reset_states
from scripts.networks.prosody_examples import FRAME_COUNT, ProsodyBatch, ProsodyExamples
from scripts.networks.resynthesis import resynthesize
from scripts.networks.tensor_ops import sample_mask, to_tensor

_WIDTH = 160
_LOSS_WEIGHTS = {"power": 1.0, "voicing": 1.5, "presence": 0.7, "f0": 0.4}
_F0_TARGET_DEVIATION = 0.6  # in bins
_ROW_COUNT, _FRESH_ROW_COUNT, _REPLAY_ROW_COUNT, _CHUNK_FRAMES = 24, 8, 3000, 100
_REPORT_STEPS = 400


def build_network() -> nn.Sequential:
    return nn.Sequential(
        Convolution(layout.INPUT_SIZE, _WIDTH),
        Convolution(_WIDTH, _WIDTH, taps=2),
        ResidualLstm(_WIDTH),
        Convolution(_WIDTH, _WIDTH),
        Convolution(_WIDTH, layout.OUTPUT_SIZE, relu=False),
    )


def compute_losses(outputs: Tensor, batch: ProsodyBatch) -> Tensor:
    offsets = layout.VOICING_OFFSET, layout.PRESENCE_OFFSET, layout.F0_OFFSET
    powers, voicing, presence, f0_logits = outputs.tensor_split(offsets, 2)
    interpolation = (
        1 - (torch.arange(1, layout.CORRELATION_LAG_COUNT + 1)[:, None] - to_tensor(layout.F0_BIN_LAGS)).abs()
    ).relu()
    f0_logits = f0_logits + layout.CORRELATION_GAIN * batch.inputs[..., layout.CORRELATION_OFFSET : -1] @ interpolation
    bins = (batch.log2_f0[..., None] - layout.MIN_OCTAVE) * layout.F0_BINS_PER_OCTAVE
    distances = ((torch.arange(layout.F0_BIN_COUNT) - bins) / _F0_TARGET_DEVIATION).clamp(-7, 7)
    f0_errors = -((-0.5 * distances**2).softmax(2) * f0_logits.log_softmax(2)).sum(2)
    power_errors = functional.smooth_l1_loss(powers, batch.relative_log_powers, beta=0.15, reduction="none").mean(2)
    return torch.stack(
        [
            (power_errors * (0.3 + batch.presence)).mean(),
            functional.binary_cross_entropy_with_logits(voicing, batch.voicing),
            functional.binary_cross_entropy_with_logits(presence[..., 0], batch.presence),
            (f0_errors * batch.f0_weights).sum() / (batch.f0_weights.sum() + 1),
        ]
    )


def iterate_chunks(examples: ProsodyExamples, network: nn.Sequential) -> Iterator[ProsodyBatch]:
    """Yield consecutive chunks of each batch. Rows are replayed, since making one costs as much as training on it."""
    rows: deque[tuple[Tensor, ...]] = deque(zip(*examples.sample_batch(4 * _ROW_COUNT), strict=True), _REPLAY_ROW_COUNT)
    while True:
        rows.extend(zip(*examples.sample_batch(_FRESH_ROW_COUNT), strict=True))
        columns = [torch.stack(column) for column in zip(*random.sample(rows, _ROW_COUNT), strict=True)]
        reset_states(network, sample_mask(0.5, _ROW_COUNT))  # so that it also learns to recover from any state
        yield from map(ProsodyBatch, *(torch.split(column, _CHUNK_FRAMES, 1) for column in columns))


def main() -> None:
    args = optimization.create_parser(__doc__).parse_args()
    torch.set_flush_denormal(True)
    corpus = optimization.load_or_compute(
        args.work / "corpus.pt", lambda: load_corpus(optimization.list_speakers(args), 150)
    )
    resynthesized = optimization.load_or_compute(
        args.work / "resynthesized.pt", lambda: resynthesize(corpus, 160, FRAME_COUNT)
    )
    degrader = optimization.load_or_compute(
        args.work / "degrader.pt", lambda: Degrader(corpus.samples, args.noise, 240)
    )
    network, path = build_network(), args.work / "prosody.pt"
    optimization.load_checkpoint(network, path)
    optimizer, loss_sum = optimization.Optimizer(network, weight_decay=0.03), torch.zeros(len(_LOSS_WEIGHTS))
    chunks = iterate_chunks(ProsodyExamples(corpus, resynthesized, degrader), network)
    for (step, factor), batch in zip(optimization.iterate_schedule(args.seconds, 0.8), chunks, strict=False):
        losses = compute_losses(network(batch.inputs), batch)
        optimizer.minimize(losses @ torch.tensor(list(_LOSS_WEIGHTS.values())), args.rate * factor)
        loss_sum += losses.detach()
        if step % _REPORT_STEPS == 0:
            print(
                f"step {step}: {optimization.format_losses(tuple(_LOSS_WEIGHTS), loss_sum / _REPORT_STEPS)}", flush=True
            )
            optimization.save_checkpoint(network, path)
            loss_sum.zero_()
    save_network(args.out, export_layers(network))


if __name__ == "__main__":
    main()
