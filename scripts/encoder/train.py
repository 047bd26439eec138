"""Train the content encoder to predict wav2vec2's features and a speaker-normalised spectrum.

    python -m scripts.encoder.train SPEECH --noise NOISE --work DIRECTORY --out models/encoder.zip

SPEECH contains one directory of recordings per speaker. The distillation targets and a checkpoint are cached in
DIRECTORY, from which an interrupted run resumes.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from rtvc.audio_io.discovery import find_recordings
from rtvc.nn.encoder import Encoder
from rtvc.nn.front_end import FrontEnd
from rtvc.voice.serialization import save_encoder
from scripts.encoder.augmentation import (
    SPECTRAL_DELAYS,
    ExampleGenerator,
    interpolate_distillation_targets,
    normalize_level,
)
from scripts.encoder.centroids import fit_centroids
from scripts.encoder.spectral_targets import SPECTRAL_EXPORT_MASK, SPECTRAL_WIDTH, compute_spectral_targets
from scripts.encoder.student import build_student, export_encoder
from scripts.encoder.teacher import TEACHER_WIDTH, Speaker, extract_teacher_features
from scripts.networks.degradation import Degrader
from scripts.networks.models import reset_states
from scripts.networks.optimization import Optimizer, load_or_compute
from scripts.networks.tensor_ops import SAMPLE_RATE, build_mel_filters, compute_log_mel, sample_mask

# The outputs: exported teacher components, teacher components that are only an auxiliary loss, and spectral targets.
_GROUP_WIDTHS = [64, TEACHER_WIDTH - 64, *[SPECTRAL_WIDTH] * len(SPECTRAL_DELAYS)]
_LOSS_WEIGHTS = torch.tensor([1, 1, 2, 1.5]).repeat_interleave(torch.tensor(_GROUP_WIDTHS))
# Each output's weight in exemplar matching. Zero omits it from the exported encoder.
_EXPORT_GAINS = torch.cat(
    [torch.ones(_GROUP_WIDTHS[0]), torch.zeros(_GROUP_WIDTHS[1]), 1.5 * SPECTRAL_EXPORT_MASK, SPECTRAL_EXPORT_MASK]
)


@torch.no_grad()
def measure_unexplained_variance(
    student: nn.Sequential,
    speakers: list[Speaker],
    spectral_targets: dict[str, Tensor],
    front_end: FrontEnd,
    device: str,
) -> list[float]:
    """Return the fraction of variance unexplained in each output group, on up to 20 s of each speaker."""
    filters = build_mel_filters(front_end)
    squared_errors, squared_targets = torch.zeros(2, len(_LOSS_WEIGHTS))
    student.eval()
    for speaker in speakers:
        reset_states(student)
        inputs = compute_log_mel(speaker.samples[None, : 20 * SAMPLE_RATE].float(), filters[None], front_end)
        output = student(inputs.to(device))[0].cpu()
        end_samples = front_end.hop_length * torch.arange(1.0, len(output) + 1)
        target = interpolate_distillation_targets(speaker, spectral_targets[speaker.name], end_samples)
        squared_errors += (output - target).square().sum(dim=0)
        squared_targets += target.square().sum(dim=0)
    reset_states(student.train())
    groups = zip(squared_errors.split(_GROUP_WIDTHS), squared_targets.split(_GROUP_WIDTHS), strict=True)
    return [float(errors.sum() / totals.sum()) for errors, totals in groups]


def train_encoder(args: argparse.Namespace, front_end: FrontEnd) -> Encoder:
    torch.manual_seed(args.seed)
    speaker_fields = load_or_compute(
        args.work / "teacher.pt",
        lambda: [vars(speaker) for speaker in extract_teacher_features(args.speech, args.device)],
    )
    speakers = [Speaker(**fields) for fields in speaker_fields]
    spectral_targets = load_or_compute(
        args.work / "spectra.pt", lambda: compute_spectral_targets(speakers, args.device)
    )
    held_out = speakers[args.hold_out - 1 :: args.hold_out]
    held_out_names = {speaker.name for speaker in held_out}
    torch.manual_seed(args.seed)
    student = build_student(front_end.bands, len(_LOSS_WEIGHTS), args.width).to(args.device)
    completed_steps, checkpoint_path = 0, args.work / "checkpoint.pt"
    if checkpoint_path.exists():
        completed_steps, weights = torch.load(checkpoint_path)
        student.load_state_dict(weights)
    optimizer = Optimizer(student, weight_decay=0.06)
    training_speakers = [speaker for speaker in speakers if speaker.name not in held_out_names]
    babble = torch.cat([normalize_level(speaker.samples.float()).half() for speaker in training_speakers])
    degrader = Degrader(babble, find_recordings(args.noise), bank_size=240)
    examples = ExampleGenerator(training_speakers, spectral_targets, degrader, front_end, args.seed + completed_steps)
    start_time, loss_sum = time.monotonic(), 0.0
    for step in range(completed_steps + 1, args.steps + 1):
        inputs, targets = (tensor.to(args.device) for tensor in examples.generate_batch(args.batch))
        # Some rows keep the previous batch's recurrent state, so that the encoder adapts to a change of speaker.
        reset_states(student, sample_mask(0.4, args.batch))
        with torch.autocast(args.device, torch.bfloat16):
            outputs = student(inputs)
        output_errors = (outputs.float() - targets).square().mean(dim=(0, 1))
        loss = output_errors @ _LOSS_WEIGHTS.to(args.device) / _LOSS_WEIGHTS.sum()
        optimizer.minimize(loss, args.rate * min(step / 50, 1, 0.01 + (1 - step / args.steps) / 0.6))
        loss_sum += loss.item()
        if step % args.report == 0 or step == args.steps:
            fractions = measure_unexplained_variance(student, held_out, spectral_targets, front_end, args.device)
            validation_text = " ".join(f"{fraction:.3f}" for fraction in fractions)
            seconds = time.monotonic() - start_time
            print(f"step {step}: loss {loss_sum / args.report:.3f}, held out {validation_text}, {seconds:.0f} s")
            torch.save([step, student.state_dict()], checkpoint_path)
            loss_sum = 0.0
    encoder = export_encoder(student.cpu(), front_end, _EXPORT_GAINS)
    return dataclasses.replace(encoder, centroids=fit_centroids(encoder, examples.speakers, args.seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--noise", type=Path, nargs="*", default=[])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--batch", type=int, default=24)
    parser.add_argument("--width", type=int, default=320)
    parser.add_argument("--rate", type=float, default=2e-3, help="the peak learning rate")
    parser.add_argument("--hold-out", type=int, default=16, metavar="N", help="hold out every Nth speaker")
    parser.add_argument("--report", type=int, default=250, metavar="STEPS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    save_encoder(args.out, train_encoder(args, FrontEnd()))


if __name__ == "__main__":
    main()
