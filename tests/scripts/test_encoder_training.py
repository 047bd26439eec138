import numpy as np
import pytest
import pyworld
import torch
from scipy import stats

from rtvc.nn.encoder import create_encoder_state, encode_frames
from rtvc.nn.front_end import FrontEnd
from rtvc.voice.serialization import load_encoder, save_encoder
from scripts.encoder import spectral_targets
from scripts.encoder.augmentation import ExampleGenerator
from scripts.encoder.student import build_student, export_encoder
from scripts.encoder.teacher import TEACHER_WIDTH, Speaker
from scripts.networks.degradation import Degrader
from scripts.networks.models import ResidualLstm
from scripts.networks.tensor_ops import build_mel_filters, compute_log_mel
from tests.support.signals import RATE, synthesize_vowel

FRONT_END = FrontEnd()


def encode_in_blocks(encoder, samples, block_frames=7):
    state, padded = create_encoder_state(encoder), np.pad(samples, (FRONT_END.fft_size, 0))
    embeddings = np.empty((len(samples) // FRONT_END.hop_length, encoder.output_width), np.float32)
    for start in range(0, len(embeddings), block_frames):
        block = embeddings[start : start + block_frames]
        encode_frames(state, padded[: FRONT_END.fft_size + (start + len(block)) * FRONT_END.hop_length], block)
    return embeddings


@torch.no_grad()
def test_streaming_equals_the_torch_model(sample, tmp_path):
    torch.manual_seed(0)
    student = build_student(FRONT_END.bands, 12, width=37).eval()
    for layer in student:  # weights that 8 bits hold exactly, so that only the arithmetic is compared
        for matrix in (p for p in layer.parameters() if p.ndim == 2):
            matrix.copy_(torch.randint(-127, 128, matrix.shape) / 1024)
            matrix[:, 0] = 127 / 1024
    assert any(isinstance(layer, ResidualLstm) for layer in student)
    save_encoder(tmp_path / "encoder.zip", export_encoder(student, FRONT_END, torch.tensor([1.0] * 10 + [0, 0])))
    filters = build_mel_filters(FRONT_END)
    expected = student(compute_log_mel(torch.from_numpy(sample)[None], filters[None], FRONT_END))[0, :, :10]
    np.testing.assert_allclose(encode_in_blocks(load_encoder(tmp_path / "encoder.zip"), sample), expected, atol=2e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_examples_are_reproducible_and_aligned(seed):
    """Both targets are ramps equal to the time in hops, so their differences measure the delays."""
    speaker = Speaker(
        "a", torch.from_numpy(synthesize_vowel(120, 4)).half(), (2 * torch.arange(199.0)[:, None] + 1.25).half()
    )
    spectra = {"a": torch.arange(1.0, 401)[:, None].half()}

    def generate_batch():
        torch.manual_seed(seed)
        degrader = Degrader(speaker.samples.repeat(2), [], bank_size=2)
        return ExampleGenerator([speaker], spectra, degrader, FRONT_END, seed).generate_batch(3)

    (inputs, targets), (repeated_inputs, _) = generate_batch(), generate_batch()
    assert torch.equal(inputs, repeated_inputs)
    assert inputs.isfinite().all()
    assert targets.shape == (3, inputs.shape[1], 3)
    assert (targets.diff(dim=1) >= 0).all()
    content, spectrum, next_spectrum = targets[:, 10].T
    np.testing.assert_allclose(next_spectrum - spectrum, 1, atol=0.15)
    np.testing.assert_allclose(spectrum - content, 0.7, atol=0.15)


def test_spectral_targets_retain_content_and_remove_speaker_differences(sample, monkeypatch):
    """The second speaker has lower formants and a spectral tilt. The first's cepstra replace the teacher features."""
    monkeypatch.setattr(spectral_targets, "_OFFSET_MODEL_STEPS", 150)
    monkeypatch.setattr(spectral_targets, "_OFFSET_MODEL_WIDTH", 32)
    f0, envelopes, aperiodicity = pyworld.wav2world(sample.astype(float), RATE)
    shifted_envelopes = envelopes[:, (np.arange(513) * 1.15).astype(int).clip(0, 512)] * np.linspace(1, 0.05, 513)
    content = torch.zeros(len(envelopes[2::4]), TEACHER_WIDTH)
    content[:, :20] = torch.from_numpy(stats.zscore(np.fft.irfft(np.log(envelopes[2::4]))[:, :20]))
    waveforms = (
        pyworld.synthesize(f0, np.ascontiguousarray(e), aperiodicity, RATE) for e in (envelopes, shifted_envelopes)
    )
    speakers = [
        Speaker(name, torch.from_numpy(x).half(), content.half()) for name, x in zip("ab", waveforms, strict=True)
    ]
    torch.manual_seed(0)
    a, b = (frames[:, :20].float() for frames in spectral_targets.compute_spectral_targets(speakers, "cpu").values())
    assert (a - b).square().mean() < 0.15 * a.var(dim=0).mean()
