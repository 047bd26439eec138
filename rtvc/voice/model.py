"""A voice: coupled source and target dictionaries, and the maps that correct their mix."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtvc.core.array_types import Bools, Floats
from rtvc.core.errors import RtvcError
from rtvc.core.invariants import require
from rtvc.exemplar.dictionary import Dictionary, build_dictionary
from rtvc.exemplar.linear_map import LinearMap
from rtvc.exemplar.quantization import Codes, dequantize_log_magnitudes
from rtvc.exemplar.solver import SolverSettings
from rtvc.features.spec import SOURCE_BINS, FeatureSpec, matches_hop_length
from rtvc.nn.encoder import Encoder
from rtvc.vocoder.aperiodicity import BAND_COUNT
from rtvc.vocoder.envelope import get_bin_count
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend_syntax import parse_blend
from rtvc.voice.library import find_voice, resolve_voice_output_path
from rtvc.voice.metadata import VoiceMetadata
from rtvc.voice.names import SUFFIX

_MEAN_SAMPLE_COUNT = 1000
RESIDUAL_FRAMES = 3  # stacked in the input of the papers' residual map


def delta_encode(codes: Codes) -> Codes:
    """Return the differences along frequency, modulo 256. They deflate to less than half the size of the codes."""
    return np.diff(codes, axis=1, prepend=np.uint8(0))


def delta_decode(delta_codes: Codes) -> Codes:
    return np.cumsum(delta_codes, axis=1, dtype=np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class Exemplars:
    """Runs of consecutive frames. The first frames of a run only give context to the rest."""

    source: NDArray[np.float16]  # (frames, width): source features
    delta_codes: Codes  # (frames, bins): the target's log envelopes
    aperiodicity_codes: Codes  # (frames, BAND_COUNT)
    usable: Bools  # (frames,): whether an exemplar ends at the frame
    source_delta_codes: Codes | None = None  # (frames, SOURCE_BINS): the source's log envelopes, for equation 14

    def __post_init__(self) -> None:
        require(self.usable.ndim == 1 and self.usable.any(), "at least one usable exemplar")
        count, source_codes = len(self.usable), self.source_delta_codes
        require(self.source.ndim == self.delta_codes.ndim == 2, "dictionaries of two dimensions")
        require(len(self.source) == len(self.delta_codes) == count, f"dictionaries of {count} frames")
        require(self.aperiodicity_codes.shape == (count, BAND_COUNT), f"aperiodicity of shape {count, BAND_COUNT}")
        require(source_codes is None or source_codes.shape == (count, SOURCE_BINS), "a source envelope per frame")
        require(not np.signbit(self.source).any(), "non-negative source features")

    @functools.cached_property
    def codes(self) -> Codes:
        return delta_decode(self.delta_codes)


@dataclass(frozen=True)
class ContentRegression:
    """Ridge regression from encoder embeddings to the target log envelope, blended with the NMF estimate.

    Each map takes the envelope followed by the encoder's features, and returns the change to the envelope.
    """

    encoder: Encoder
    envelope_correction: LinearMap
    next_frame_correction: LinearMap  # for low latency


@dataclass(frozen=True, eq=False, repr=False)
class Voice:
    metadata: VoiceMetadata
    features: FeatureSpec
    context: int  # L, the frames in an exemplar
    compression: float  # ρ, for the target's spectra
    solver: SolverSettings
    exemplars: Exemplars
    source_pitch: LogF0Statistics | None = None  # of a paired voice's source speaker
    residual_floors: Floats | None = None  # (context * width,)
    residual: LinearMap | None = None
    sharpening: LinearMap | None = None
    next_residual: LinearMap | None = None  # for low latency
    content_regression: ContentRegression | None = None
    fingerprints: NDArray[np.uint16] | None = None  # (codes,): of the target's training recordings

    def __post_init__(self) -> None:
        require(1 <= self.context <= 32, "context from 1 to 32")
        require(not self.exemplars.usable[: self.context - 1].any(), "context frames before the first exemplar")
        require(0.05 <= self.compression <= 1, "compression from 0.05 to 1")
        require(self.exemplars.source.shape[1] == self.features.width, f"source width {self.features.width}")
        require(self.exemplars.delta_codes.shape[1] == self.bins, f"target envelopes of {self.bins} bins")
        require(self.fingerprints is None or self.fingerprints.ndim == 1, "fingerprints of one dimension")
        floors, size = self.residual_floors, self.context * self.features.width
        require(floors is None or (floors.shape == (size,) and (floors > 0).all()), f"{size} positive residual floors")
        if self.exemplars.source_delta_codes is not None:
            require(floors is None and not self.content_regression, "only one kind of residual")
            size = RESIDUAL_FRAMES * SOURCE_BINS
        elif floors is None:
            require(not self.residual and not self.next_residual, "residual floors with a residual map")
        maps = [(self.residual, size), (self.next_residual, size), (self.sharpening, self.bins)]
        if regression := self.content_regression:
            require(matches_hop_length(regression.encoder, self.features.hop_ms), "an encoder with a hop of hop_ms")
            size = self.bins + 2 * regression.encoder.output_width
            maps += [(regression.envelope_correction, size), (regression.next_frame_correction, size)]
        for linear_map, size in maps:
            require(not linear_map or linear_map.shape == (size, self.bins), f"a linear map from {size} to {self.bins}")

    def __repr__(self) -> str:
        metadata = self.metadata
        return (
            f"<Voice kind={metadata.kind!r} method={metadata.method!r:.40} sample_rate={metadata.sample_rate} "
            f"exemplar_count={metadata.exemplar_count} speech_seconds={metadata.speech_seconds:.0f}>"
        )

    @property
    def parents(self) -> tuple[Voice, ...]:
        """The voices of a blend. Any other voice has none."""
        return ()

    @property
    def sample_rate(self) -> int:
        return self.metadata.sample_rate

    @property
    def bins(self) -> int:
        return get_bin_count(self.sample_rate)

    @property
    def supports_low_latency(self) -> bool:
        """Whether the next frame can be predicted, for which most exemplars need a successor."""
        usable = self.exemplars.usable
        return self.metadata.method == "rtvc" and bool((usable[1:] & usable[:-1]).sum() > 0.8 * usable.sum())

    @functools.cached_property
    def mean_envelope(self) -> Floats:
        """The (bins,) mean log magnitudes of a sample of the exemplars."""
        rows = np.flatnonzero(self.exemplars.usable)
        return dequantize_log_magnitudes(self.exemplars.codes[rows[:: len(rows) // _MEAN_SAMPLE_COUNT + 1]]).mean(
            axis=0
        )

    @functools.cached_property
    def dictionary(self) -> Dictionary:
        return build_dictionary(self.exemplars.source, self.exemplars.usable, length=self.context)

    def save(self, path: str | Path, *, overwrite: bool | None = None) -> Path:
        """Write the voice atomically and return its path.

        A string that has no directory and does not end in .rtvc is the name of a saved voice. Any other `path` is a
        file, which gets the suffix .rtvc if it has none. By default a file is replaced and a saved voice is not.
        """
        from rtvc.voice.serialization import write_voice

        if not isinstance(path, str | os.PathLike):
            raise RtvcError(f"'path' is {path!r:.60}, but must be a path or a voice's name.")
        if isinstance(path, str) and not os.path.dirname(path) and not path.lower().endswith(SUFFIX):
            file_path, overwrite = resolve_voice_output_path(path), bool(overwrite)
            if file_path.exists() and not overwrite:
                raise RtvcError(
                    f"there is already a saved voice '{file_path.stem}'. Pass overwrite=True to replace it."
                )
        else:
            file_path = Path(os.path.expanduser(path))
            if not file_path.suffix and not file_path.is_dir():
                file_path = file_path.with_suffix(SUFFIX)
        write_voice(file_path, self, overwrite=overwrite is not False)
        return file_path


def load_voice(path_or_name: str | Path) -> Voice:
    """Open a voice file, a bundled or saved voice by its name, or a blend such as "john:0.6,cori:0.4".

    Raises RtvcError if a voice is missing or damaged.
    """
    from rtvc.voice.blend import load_blend
    from rtvc.voice.serialization import read_voice

    if parse_blend(path_or_name):
        return load_blend(str(path_or_name), load_voice)
    return read_voice(find_voice(path_or_name))


def resolve_voice(voice: Voice | str | Path) -> Voice:
    """Return `voice` itself, or load the voice that it names."""
    return voice if isinstance(voice, Voice) else load_voice(voice)
