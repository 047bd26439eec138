"""The options of the server, and of each request."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import format_suggestion
from rtvc.settings.schema import FileSettings, Name, Options, SampleRate, define_setting
from rtvc.voice.presets import load_preset

PcmFormat = Literal["s16le", "f32le"]
_CORE_COUNT = min(os.process_cpu_count() or 1, 8)  # one event loop relays the messages of no more workers
_DEFAULT_MAX_STREAMS = 8 * _CORE_COUNT
_SERVER_ONLY_SETTINGS = frozenset({"solver", "overwrite", "shared_pitch"})


@dataclass(frozen=True)
class ServerLimits(Options):
    max_streams: Annotated[int, Meta(ge=1, le=1024)] = define_setting(
        _DEFAULT_MAX_STREAMS, "WebSocket streams at once", "N"
    )
    max_message_kb: Annotated[int, Meta(ge=1, le=16_000)] = define_setting(256, "the size of a WebSocket message", "KB")
    max_uploads: Annotated[int, Meta(ge=1, le=256)] = define_setting(4, "file requests at once", "N")
    max_upload_mb: Annotated[int, Meta(ge=1, le=100_000)] = define_setting(100, "the size of an uploaded file", "MB")
    max_upload_seconds: Annotated[int, Meta(ge=1, le=86_400)] = define_setting(
        1800, "the duration of an uploaded file", "SECONDS"
    )
    timeout_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = define_setting(
        20.0, "disconnect a client that stalls for this long", "SECONDS"
    )


@dataclass(frozen=True)
class ServerOptions(ServerLimits, FileSettings):
    """The inherited conversion settings are the defaults of every request."""

    host: Name = define_setting("127.0.0.1", "the address to listen on; 0.0.0.0 admits other machines", "ADDRESS")
    port: Annotated[int, Meta(ge=0, le=65_535)] = define_setting(8750, "the port; 0 chooses a free one", "N")
    workers: Annotated[int, Meta(ge=0, le=256)] = define_setting(
        _CORE_COUNT, "processes that convert streams; 0 converts them in the server's own", "N"
    )


@dataclass(frozen=True)
class StreamOptions(FileSettings):
    """The rate and the format have no defaults, since PCM that is read with the wrong ones is noise."""

    sample_rate: SampleRate | None = define_setting(None, "the sample rate in both directions")
    format: PcmFormat | None = define_setting(None, "the sample format in both directions")


def parse_query[OptionsType: FileSettings](
    options_type: type[OptionsType], query: Mapping[str, str], defaults: FileSettings, *, excluded: Collection[str] = ()
) -> OptionsType:
    """Return the options that a URL's query sets over `defaults`. Raises RtvcError for an invalid name or value."""
    allowed_names = options_type.describe_settings().keys() - _SERVER_ONLY_SETTINGS - set(excluded)
    values: dict[str, Any] = {name: getattr(defaults, name) for name in FileSettings.describe_settings()}
    if "preset" in query:
        values |= load_preset(query["preset"]).to_settings()
    for name, text in query.items():
        if name in allowed_names:
            values[name] = options_type.parse_setting(name, text)
        elif name not in ("token", "preset"):
            suggestion = format_suggestion(name, sorted({*allowed_names, "preset"}))
            raise RtvcError(f"'{name:.60}' is not a parameter of this route. {suggestion}")
    return options_type(**values)
