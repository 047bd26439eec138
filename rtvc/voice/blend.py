"""Blends: voices whose envelopes, aperiodicity and F0 statistics are interpolated between those of their parents."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.exemplar.dictionary import Dictionary
from rtvc.vocoder.envelope import BIN_HZ
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend_syntax import normalize_weights, parse_blend
from rtvc.voice.metadata import VoiceMetadata
from rtvc.voice.model import Voice, resolve_voice

_LEVEL_BIN_COUNT = round(6500 / BIN_HZ)  # the band that every voice covers


def measure_log_level(voice: Voice) -> float:
    """Return the mean log magnitude of the voice's recordings."""
    return float(voice.mean_envelope[:_LEVEL_BIN_COUNT].mean())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlendedVoice(Voice):
    """`metadata` describes the blend. The other inherited fields are those of the parent at `base_index`."""

    parent_voices: tuple[Voice, ...]  # none is a blend
    weights: tuple[float, ...]  # they sum to 1
    base_index: int  # of the first parent that has the highest sample rate

    @property
    def parents(self) -> tuple[Voice, ...]:
        return self.parent_voices

    @property
    def supports_low_latency(self) -> bool:
        return all(parent.supports_low_latency for parent in self.parents)

    @functools.cached_property
    def mean_envelope(self) -> Floats:
        """The lowest of the parents' at equal levels, so that the band edge is valid at any weights."""
        means = [parent.mean_envelope - measure_log_level(parent) for parent in self.parents]
        return np.asarray(np.min([mean for mean in means if len(mean) == self.bins], axis=0), np.float32)

    @functools.cached_property
    def dictionary(self) -> Dictionary:
        return self.parents[self.base_index].dictionary


def _check_compatibility(parents: list[Voice]) -> None:
    properties: dict[str, list[str | int]] = {
        "method": [parent.metadata.method for parent in parents],
        "solver": [parent.solver.kind for parent in parents],
        "hop_ms": [parent.features.hop_ms for parent in parents],
        "lookahead_ms": [parent.features.lookahead_ms for parent in parents],
    }
    for name, values in properties.items():
        if len(set(values)) > 1:
            raise RtvcError(f"voices that differ in {name} ({values!s:.200}) cannot be blended. Train them alike.")


def _interpolate_metadata(parents: list[Voice], weights: tuple[float, ...], about: str) -> VoiceMetadata:
    entries = [parent.metadata for parent in parents]
    pitch = np.average([dataclasses.astuple(entry.pitch) for entry in entries], axis=0, weights=weights)
    return VoiceMetadata(
        kind="paired" if any(entry.kind == "paired" for entry in entries) else "any-speaker",
        method=entries[0].method,
        sample_rate=max(entry.sample_rate for entry in entries),
        speech_seconds=sum(entry.speech_seconds for entry in entries),
        exemplar_count=sum(entry.exemplar_count for entry in entries),
        pitch=LogF0Statistics(*pitch.tolist()),
        about=about or f"A blend of {len(entries)} voices",
    )


def blend_voices(
    weighted_voices: Mapping[Voice | str | Path, float] | Iterable[tuple[Voice | str | Path, float]], *, about: str = ""
) -> BlendedVoice:
    """Blend voices by their weights, which need not sum to 1. A blend among them contributes its own parents."""
    pairs = list(weighted_voices.items() if isinstance(weighted_voices, Mapping) else weighted_voices)
    parents, parent_weights = list[Voice](), list[float]()
    for (voice, _), weight in zip(pairs, normalize_weights([weight for _, weight in pairs]), strict=True):
        loaded = resolve_voice(voice)
        parents += loaded.parents or [loaded]
        parent_weights += [weight * part for part in loaded.weights] if isinstance(loaded, BlendedVoice) else [weight]
    weights = normalize_weights(parent_weights)
    _check_compatibility(parents)
    base_index = max(range(len(parents)), key=lambda index: parents[index].sample_rate)
    fields = {field.name: getattr(parents[base_index], field.name) for field in dataclasses.fields(Voice)}
    fields |= {"metadata": _interpolate_metadata(parents, weights, about), "source_pitch": None, "fingerprints": None}
    return BlendedVoice(**fields, parent_voices=tuple(parents), weights=weights, base_index=base_index)


def load_blend(text: str, load_parent: Callable[[str], Voice]) -> BlendedVoice:
    """Return the blend that `text` spells, such as "john:0.6,cori:0.4"."""
    names, weights = zip(*parse_blend(text), strict=True)
    fractions = (f"{Path(name).stem} {w:.0%}" for name, w in zip(names, normalize_weights(weights), strict=True))
    return blend_voices(zip(map(load_parent, names), weights, strict=True), about=f"A blend of {', '.join(fractions)}")
