"""Messages between the supervisor and its audio process."""

from dataclasses import dataclass
from typing import Literal

from rtvc.settings.schema import Settings
from rtvc.vocoder.f0_statistics import LogF0Statistics


@dataclass(frozen=True)
class DesiredState:
    """Desired engine state, sent to the audio process on every change and restart."""

    settings: Settings
    muted: bool = False
    bypassed: bool = False
    pitch_reset_count: int = 0  # an increment resets the speaker's F0 statistics
    prefetch_voice: str = ""  # loaded in the background, so that a switch to it is fast
    voice_revision: int = 0  # an increment reloads `settings.voice` from disk
    preset: str | None = None  # the one from which `settings` came, for the status
    f0_statistics: LogF0Statistics | None = None  # the user's latest, from which a new converter starts


@dataclass(frozen=True)
class SetReportInterval:
    """Sets the time between `Progress` messages."""

    seconds: float


@dataclass(frozen=True)
class Started:
    """The streams are running. Both dictionaries are keyed by role: "input", "output" and optionally "monitor"."""

    device_labels: dict[str, str]
    device_identifiers: dict[str, str]
    sample_rate: int
    virtual_microphone_name: str | None  # as other programs list it


@dataclass(frozen=True)
class Progress:
    input_samples: bytes  # float32, since the previous message
    output_samples: bytes
    latencies_ms: dict[str, float]
    load: float
    compute_fraction: float
    dropout_count: int
    concealed_count: int  # blocks that were late by too little for a dropout
    solver_error: str
    f0_statistics: LogF0Statistics | None  # None for a voice that knows its speaker
    pitch_reset_count: int  # the resets that `f0_statistics` includes
    has_monitor: bool  # whether a monitor device is playing


@dataclass(frozen=True)
class VoiceLoaded:
    voice: str
    error: str = ""


@dataclass(frozen=True)
class Failed:
    """The audio process is exiting: for a disconnected device, another `RtvcError`, or an unexpected exception."""

    reason: str
    kind: Literal["missing_device", "error", "crash"]
