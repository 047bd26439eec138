import numpy as np
from scipy import special

import rtvc
from rtvc.features.content_extractor import ContentExtractor
from rtvc.nn.inference import create_network_state, step_network
from rtvc.nn.layers import Layer
from rtvc.training.recipes import load_bundled_encoder
from rtvc.vocoder.analysis import Analyser
from tests.support.signals import RATE


def create_random_layer(kind, shape, *, taps=1, dilation=1, residual=False):
    random = np.random.default_rng(shape)
    scales, biases = random.uniform(0.001, 0.004, shape[0]).astype("f4"), random.standard_normal(shape[0], "f4")
    return Layer(kind, random.integers(-127, 128, shape, np.int8), scales, biases, taps, dilation, residual)


def apply_reference_layer(layer, x):
    matrix = layer.weights * layer.scales.astype(float)[:, None]
    if layer.kind == "lstm":
        hidden, cell, y = np.zeros(layer.output_width), 0, []
        for frame in x:
            i, f, g, o = np.split(matrix @ np.concatenate([frame, hidden]) + layer.biases, 4)
            cell = special.expit(f) * cell + special.expit(i) * np.tanh(g)
            y.append(hidden := special.expit(o) * np.tanh(cell))
    else:
        padded = np.pad(x, (((layer.taps - 1) * layer.dilation, 0), (0, 0)))
        y = np.hstack([padded[tap * layer.dilation :][: len(x)] for tap in range(layer.taps)]) @ matrix.T + layer.biases
        y = y.clip(0) if layer.kind == "relu" else y
    return y + x if layer.residual else np.array(y)


def test_streaming_inference_matches_a_float64_reference():
    layers = [
        create_random_layer("relu", (7, 15), taps=3, dilation=2),
        create_random_layer("lstm", (28, 14), residual=True),
        create_random_layer("linear", (3, 7)),
    ]
    expected = inputs = np.random.default_rng(0).standard_normal((40, 5), "f4")
    for layer in layers:
        expected = apply_reference_layer(layer, expected)
    state = create_network_state(layers)
    np.testing.assert_allclose(
        [step_network(state, frame).copy() for frame in inputs], expected, atol=3e-4
    )  # activations have 14 bits


def test_bundled_encoder_represents_content_and_not_the_speaker(sample, voice):
    def compute_embeddings(samples):
        frames = Analyser(hop_ms=10, lookahead_ms=13).process(samples)
        return ContentExtractor(load_bundled_encoder()).compute_embeddings(frames)

    original, converted = compute_embeddings(sample), compute_embeddings(rtvc.convert(voice, sample, RATE))
    assert np.corrcoef(original.ravel(), converted.ravel())[0, 1] > 0.7
    assert np.corrcoef(original.ravel(), np.roll(converted, 50, axis=0).ravel())[0, 1] < 0.2
