"""The specification of a voice's source features."""

from dataclasses import dataclass
from typing import cast

from rtvc.core.invariants import require
from rtvc.dsp.framing import ANALYSIS_RATE, SAMPLES_PER_MS
from rtvc.features.channel_normalization import ChannelModel
from rtvc.nn.encoder import Encoder
from rtvc.vocoder.envelope import get_bin_count

SOURCE_BINS = get_bin_count(ANALYSIS_RATE)


@dataclass(frozen=True)
class MelBands:
    """Equation 12: mel filters over the envelope raised to the power `compression`."""

    bands: int | None = 50  # None keeps every bin, as in equation 9
    low_hz: float = 60.0
    high_hz: float = 6855.5
    compression: float = 0.4
    delay_ms: int = 5  # from the window's centre to the newest sample
    channel: ChannelModel | None = None

    def __post_init__(self) -> None:
        require(0 < self.width <= SOURCE_BINS, f"1 to {SOURCE_BINS} mel bands")
        require(0 <= self.low_hz < self.high_hz <= ANALYSIS_RATE / 2, "mel bands within 0 to 8000 Hz")
        require(0 < self.compression <= 1, "a mel compression in (0, 1]")
        require(0 <= self.delay_ms <= 40, "delay_ms from 0 to 40")
        require(not self.channel or len(self.channel.mean_log_bands) == self.width, "a channel model of the mel width")

    @property
    def width(self) -> int:
        return SOURCE_BINS if self.bands is None else self.bands


def matches_hop_length(encoder: Encoder, hop_ms: int) -> bool:
    front_end = encoder.front_end
    return (front_end.sample_rate, front_end.hop_length) == (ANALYSIS_RATE, hop_ms * SAMPLES_PER_MS)


@dataclass(frozen=True)
class FeatureSpec:
    """A frame is either mel bands, or the encoder's output split into its positive and its negative parts."""

    hop_ms: int
    lookahead_ms: int
    mel: MelBands | None
    encoder: Encoder | None

    def __post_init__(self) -> None:
        require(self.hop_ms in (5, 10), "hop_ms of 5 or 10")
        require(0 <= self.lookahead_ms <= 40, "lookahead_ms from 0 to 40")
        require((self.mel is None) != (self.encoder is None), "exactly one of mel and encoder")
        require(not self.encoder or matches_hop_length(self.encoder, self.hop_ms), "an encoder with a hop of hop_ms")

    @property
    def width(self) -> int:
        return 2 * self.encoder.output_width if self.encoder else cast(MelBands, self.mel).width
