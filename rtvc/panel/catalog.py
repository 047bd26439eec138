"""The voices and the unfinished voices, as the page lists them."""

import contextlib
import functools
from pathlib import Path
from typing import Any

from rtvc.core.errors import RtvcError
from rtvc.settings.schema import TrainingOptions
from rtvc.voice.blend_syntax import parse_blend
from rtvc.voice.library import describe_voice, list_named_voices
from rtvc.voice.metadata import TrainingRecord, read_metadata
from rtvc.voice.takes import TakeStore, list_drafts


def _describe_training(record: TrainingRecord | None) -> dict[str, Any] | None:
    """Of the options, only those that differ from the defaults are listed."""
    if not record:
        return None
    defaults = TrainingOptions().to_dict()
    options = {name: value for name, value in record.options.items() if value != defaults.get(name)}
    return {"version": record.version, "recording_count": record.recording_count, "options": options}


@functools.lru_cache(maxsize=1024)
def _describe_voice_file(path: Path, modified_ns: int, size_bytes: int) -> dict[str, Any]:
    try:
        return {**describe_voice(path), "training": _describe_training(read_metadata(path).training)}
    except RtvcError as error:
        return {"name": path.stem, "origin": "saved", "error": str(error)}


def describe_voices() -> list[dict[str, Any]]:
    voices = []
    for name, path in list_named_voices().items():
        with contextlib.suppress(OSError):  # deleted since the listing
            file_status, store = path.stat(), TakeStore(name)
            description = _describe_voice_file(path, file_status.st_mtime_ns, file_status.st_size)
            voices.append(description | {"take_count": store.count_takes(), "has_targets": store.has_targets()})
    return voices


def describe_blend(voice: str) -> list[dict[str, Any]]:
    """Return each parent of a blend with its fraction, or an empty list for a single voice."""
    total = sum(weight for _, weight in parse_blend(voice))
    return [{"voice": name, "fraction": weight / total} for name, weight in parse_blend(voice)]


def describe_drafts() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "paired": store.has_targets() or bool(store.list_takes(paired=True)),
            "take_count": store.count_takes(),
        }
        for name, store in list_drafts().items()
    ]
