"""The prosody network, against its training code and on signals whose F0 and level are known."""

import numpy as np
import pytest
import torch

from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.nn.network_file import load_network, save_network
from rtvc.nn.prosody_layout import F0_OFFSET, PRESENCE_OFFSET, VOICING_OFFSET
from rtvc.nn.prosody_network import ESTIMATE_SIZE, OCTAVE_COLUMN, create_prosody_state, estimate_prosody
from scripts.networks.models import export_layers
from scripts.networks.prosody_examples import compute_inputs
from scripts.networks.train_prosody import build_network
from tests.support.signals import RATE, generate_noise, scale_to_level, synthesize_vowel

HOP_LENGTH = 160


def estimate(samples, path=MODELS_DIRECTORY / "prosody.npz"):
    estimates = np.empty((len(samples) // HOP_LENGTH, ESTIMATE_SIZE), np.float32)
    signal = np.pad(samples[: len(estimates) * HOP_LENGTH], (1280, 0)).astype(np.float32)
    estimate_prosody(create_prosody_state(load_network(path)), signal, HOP_LENGTH, estimates)
    return estimates


@torch.no_grad()
def test_streaming_estimates_match_the_training_code(sample, tmp_path):
    torch.manual_seed(0)
    network, samples = build_network(), sample[:RATE].astype(np.float32)
    save_network(tmp_path / "network.npz", export_layers(network))
    expected = network(compute_inputs(torch.from_numpy(samples)[None])[0])[0, :, :F0_OFFSET]
    expected[:, VOICING_OFFSET:] = expected[:, VOICING_OFFSET:].sigmoid()
    np.testing.assert_allclose(estimate(samples, tmp_path / "network.npz")[:, :F0_OFFSET], expected, atol=0.01)


@pytest.mark.parametrize(("first_hz", "last_hz"), [(70, 140), (300, 150), (400, 800)])
def test_f0_follows_a_glide_in_noise(first_hz, last_hz):
    hz = np.geomspace(first_hz, last_hz, RATE)
    samples = np.pad(synthesize_vowel(hz, dbfs=-24), (RATE, 0)) + scale_to_level(generate_noise(2), -34)
    errors_cents = 1200 * (estimate(samples)[110:, OCTAVE_COLUMN] - np.log2(hz[10 * HOP_LENGTH :: HOP_LENGTH]))
    assert np.percentile(np.abs(errors_cents), 95) < 50


def test_speech_power_excludes_the_background(sample):
    speech = np.pad(scale_to_level(sample, -24), (2 * RATE, 0))
    estimates = estimate(speech + scale_to_level(generate_noise(len(speech) / RATE), -40)[: len(speech)])
    gains_db, presence = estimates[:, VOICING_OFFSET - 1] * 10 / np.log(10), estimates[:, PRESENCE_OFFSET]
    loud_mask = np.square(speech[: len(estimates) * HOP_LENGTH]).reshape(-1, HOP_LENGTH).mean(axis=1) > 10**-2.4
    assert gains_db[100:200].max() < -15
    assert presence[100:200].max() < 0.2
    assert np.abs(np.median(gains_db[loud_mask])) < 1
    assert np.median(presence[loud_mask]) > 0.9
