"""The content encoder: a log-mel front end followed by a causal network."""

from dataclasses import dataclass
from typing import NamedTuple

from rtvc.core.array_types import Floats
from rtvc.core.invariants import require
from rtvc.dsp.framing import get_frame_end
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy, zeros
from rtvc.nn.front_end import FrontEnd
from rtvc.nn.inference import NetworkState, create_network_state, step_network
from rtvc.nn.layers import Layer, validate_layers
from rtvc.nn.log_mel import LogMelState, compute_log_mel, create_log_mel_state


@dataclass(frozen=True)
class Encoder:
    front_end: FrontEnd
    layers: list[Layer]
    centroids: Floats | None = None  # (clusters, output_width): k-means of its output over many speakers

    def __post_init__(self) -> None:
        validate_layers(self.layers, input_width=self.front_end.bands)
        if (centroids := self.centroids) is not None:
            require(centroids.size and centroids.shape[1:] == (self.output_width,), "centroids of the output's width")

    @property
    def output_width(self) -> int:
        return self.layers[-1].output_width


class EncoderState(NamedTuple):
    hop_length: int
    mel: LogMelState
    network: NetworkState
    bands: Floats


def create_encoder_state(encoder: Encoder) -> EncoderState:
    front_end, network = encoder.front_end, create_network_state(encoder.layers)
    return EncoderState(front_end.hop_length, create_log_mel_state(front_end), network, zeros(front_end.bands))


@kernel
def encode_frames(state: EncoderState, signal: Floats, out: Floats) -> None:
    """Fill `out`, (frames, output_width), for frames one hop apart. The last frame ends with `signal`."""
    for frame in range(len(out)):
        compute_log_mel(state.mel, signal[: get_frame_end(signal, state.hop_length, frame, len(out))], state.bands)
        copy(out[frame], step_network(state.network, state.bands))
