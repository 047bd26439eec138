"""A voice's metadata, which is readable without loading its arrays or numba."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rtvc.core.invariants import require
from rtvc.exemplar.solver import SolverKind
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.archive import open_archive
from rtvc.voice.migrations import migrate_header
from rtvc.voice.schema import StoredF0Statistics, StoredVoiceHeader, decode_tree

VOICE_RATES = (16_000, 24_000, 32_000, 48_000)


@dataclass(frozen=True)
class TrainingRecord:
    """How a voice was trained, or most recently extended."""

    version: str  # of rtvc
    options: dict[str, bool | int | float | str | None]  # the fields of TrainingOptions
    recording_count: int  # of the target, including those of the voice that was extended
    speaker_seconds: list[float]  # the speech of each speaker found in the recordings, most first


@dataclass(frozen=True)
class VoiceMetadata:
    kind: Literal["paired", "any-speaker"]
    method: str
    sample_rate: int
    speech_seconds: float
    exemplar_count: int
    pitch: LogF0Statistics  # of the target
    about: str
    training: TrainingRecord | None = None  # None before format 3

    def __post_init__(self) -> None:
        require(self.sample_rate in VOICE_RATES, f"sample_rate in {VOICE_RATES}")


@dataclass(frozen=True, kw_only=True)
class VoiceFileMetadata(VoiceMetadata):
    """The metadata, with the settings of the `Voice` that a listing needs."""

    context: int
    compression: float
    solver_kind: SolverKind
    format_version: int

    @property
    def is_outdated(self) -> bool:
        """Whether training again would improve the voice. Format 2 brought the encoder, and 3 the paired recipe."""
        return self.method == "rtvc" and self.format_version < (3 if self.kind == "paired" else 2)


def decode_f0_statistics(stored: StoredF0Statistics) -> LogF0Statistics:
    return LogF0Statistics(mean=stored.mean, standard_deviation=stored.standard_deviation, seconds=stored.seconds)


def decode_metadata(stored: StoredVoiceHeader) -> VoiceMetadata:
    summary, training = stored.summary, stored.summary.training
    return VoiceMetadata(
        kind=summary.kind,
        method=summary.method,
        sample_rate=summary.sample_rate,
        speech_seconds=summary.speech_seconds,
        exemplar_count=summary.exemplar_count,
        pitch=decode_f0_statistics(summary.pitch),
        about=summary.about,
        training=TrainingRecord(training.version, training.options, training.recording_count, training.speaker_seconds)
        if training
        else None,
    )


def read_metadata(path: Path) -> VoiceFileMetadata:
    with open_archive(path, kind="voice") as archive:
        header = archive.read_header()
        stored = decode_tree(migrate_header(header, kind="voice", path=path), StoredVoiceHeader, archive)
        return VoiceFileMetadata(
            **vars(decode_metadata(stored)),
            context=stored.context,
            compression=stored.compression,
            solver_kind=stored.solver.kind,
            format_version=header["version"],
        )
