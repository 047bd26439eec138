"""The output formats, and choosing one for a path."""

from pathlib import Path
from typing import NamedTuple

from rtvc.audio_io.discovery import VIDEO_SUFFIXES
from rtvc.core.errors import RtvcError


class OutputFormat(NamedTuple):
    suffixes: tuple[str, ...]  # the first is given to new files
    container: str  # FFmpeg's muxer
    codec: str  # FFmpeg's encoder
    default_bitrate: int | None = None  # kbit/s; None if the codec has no bitrate setting
    is_streamable: bool = False  # can be written without seeking
    holds_video: bool = False


OUTPUT_FORMATS = {
    "wav": OutputFormat((".wav",), "wav", "pcm_s16le", is_streamable=True),
    "wav24": OutputFormat((".wav",), "wav", "pcm_s24le", is_streamable=True),
    "flac": OutputFormat((".flac",), "flac", "flac", is_streamable=True),
    "mp3": OutputFormat((".mp3",), "mp3", "libmp3lame", 128, is_streamable=True),
    "ogg": OutputFormat((".ogg", ".oga"), "ogg", "vorbis"),
    "opus": OutputFormat((".opus", ".ogg"), "opus", "libopus", 64, is_streamable=True),
    "m4a": OutputFormat((".m4a",), "ipod", "aac", 128),
    "mp4": OutputFormat((".mp4", ".m4v"), "mp4", "aac", 128, holds_video=True),
    "mov": OutputFormat((".mov",), "mov", "aac", 128, holds_video=True),
    "mkv": OutputFormat((".mkv",), "matroska", "libopus", 96, holds_video=True),
    "webm": OutputFormat((".webm",), "webm", "libopus", 96, holds_video=True),
    "s16le": OutputFormat((".raw", ".pcm"), "s16le", "pcm_s16le", is_streamable=True),
    "f32le": OutputFormat((".raw", ".pcm"), "f32le", "pcm_f32le", is_streamable=True),
}
# Where formats share a suffix, it means the first of them.
FORMATS_BY_SUFFIX = {suffix: entry for entry in reversed(OUTPUT_FORMATS.values()) for suffix in entry.suffixes}


def choose_file_format(path: Path, format_name: str | None = None) -> OutputFormat:
    """Return the format that the suffix of `path` names. `format_name` chooses among those with that suffix."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS_BY_SUFFIX:
        raise RtvcError(f"cannot write {path}. Use one of: {', '.join(sorted(FORMATS_BY_SUFFIX))}.")
    if format_name is None or format_name == "same":
        return FORMATS_BY_SUFFIX[suffix]
    if suffix not in (output_format := OUTPUT_FORMATS[format_name]).suffixes:
        raise RtvcError(f"'format' is '{format_name}', so {path} must end in {output_format.suffixes[0]}.")
    return output_format


def choose_suffix(source: Path, format_name: str | None) -> str:
    """Return the suffix for the conversion of `source` in an output directory."""
    if format_name != "same":
        return OUTPUT_FORMATS[format_name or "wav"].suffixes[0]
    if (suffix := source.suffix.lower()) in FORMATS_BY_SUFFIX:
        return source.suffix
    return ".mkv" if suffix in VIDEO_SUFFIXES else ".wav"


def choose_stream_format(format_name: str | None) -> OutputFormat:
    output_format = OUTPUT_FORMATS.get(format_name or "wav")
    if not output_format or not output_format.is_streamable:
        names = ", ".join(name for name, entry in OUTPUT_FORMATS.items() if entry.is_streamable)
        raise RtvcError(f"'format' is '{format_name}', which cannot be written to a stream. Use one of: {names}.")
    return output_format
