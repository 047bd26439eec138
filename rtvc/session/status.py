"""The status of a live session. The field names are the keys of `rtvc ctl status --json`."""

from typing import Any, Literal

import msgspec

SessionState = Literal["starting", "running", "waiting", "stopped"]


class SessionStatus(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A field that defaults to None is unknown until the audio runs, and is then absent from the JSON."""

    state: SessionState
    error: str  # why the session stopped by itself, or ""
    waiting_reason: str | None = None  # set while `state` is "waiting"
    voice: str
    preset: str | None = None  # absent while none applies
    mute: bool
    bypass: bool
    pitch: float
    formant: float
    keep_melody: bool
    scale: str
    key: str
    monotone: bool
    whisper: bool
    gain: float
    gate: bool
    sharpen: float
    ambience: float
    recording: str | None  # the path being written
    dropouts: int

    input: str | None = None
    outputs: list[str] | None = None
    sample_rate: int | None = None

    input_db: float | None = None
    output_db: float | None = None
    delay_ms: float | None = None
    delays_ms: dict[str, float] | None = None
    load: float | None = None  # fraction of one core that the worker uses
    concealed_blocks: int | None = None  # late, but without a gap in the output; since the audio process started
    effort: float | None = None  # the solver's compute fraction

    @property
    def has_meters(self) -> bool:
        """Whether the fields from `input_db` to `effort` are set."""
        return self.load is not None

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields
