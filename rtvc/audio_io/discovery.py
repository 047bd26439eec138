"""Finding the recordings in directories."""

import os
from collections.abc import Iterable
from pathlib import Path

from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import get_file_identity

AUDIO_SUFFIXES = frozenset(
    {".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka"}
    | {".mp2", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav", ".wave", ".weba", ".wma", ".wv"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts"}
    | {".vob", ".webm", ".wmv"}
)
MEDIA_SUFFIXES = AUDIO_SUFFIXES | VIDEO_SUFFIXES


def _raise_listing_error(error: OSError) -> None:
    raise RtvcError(f"cannot list {error.filename}: {error.strerror}. Check its permissions.")


def list_recordings(directory: Path) -> list[Path]:
    """Return the audio and video files at any depth, sorted. Hidden entries are skipped, and links are followed."""
    paths = []
    visited_directories = {get_file_identity(directory)}
    for parent, directory_names, file_names in directory.walk(on_error=_raise_listing_error, follow_symlinks=True):
        for name in sorted(directory_names):
            identity = get_file_identity(parent / name)
            if name.startswith(".") or identity in visited_directories:
                directory_names.remove(name)
            else:
                visited_directories.add(identity)
        candidates = (parent / name for name in file_names if not name.startswith("."))
        paths += [path for path in candidates if path.suffix.lower() in MEDIA_SUFFIXES and not path.is_fifo()]
    if not paths:
        raise RtvcError(f"{directory} holds no recordings. rtvc reads WAV, FLAC, MP3, Ogg, Opus, M4A and video.")
    return sorted(paths)


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """Return the files among `paths` and the recordings under its directories, each once."""
    recordings: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise RtvcError(f"{path} does not exist. Check the path.")
        recordings |= {os.path.realpath(file): file for file in (list_recordings(path) if path.is_dir() else [path])}
    return list(recordings.values())
