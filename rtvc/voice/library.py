"""The bundled and saved voices: finding, describing, renaming and deleting them by name."""

import os
import reprlib
import shutil
from pathlib import Path
from typing import Literal, TypedDict

from rtvc.core.errors import OverwriteError, RtvcError
from rtvc.core.name_matching import match_name
from rtvc.core.paths import MODELS_DIRECTORY, get_takes_directory, get_voices_directory
from rtvc.core.safe_write import create_write_error, get_file_identity
from rtvc.core.text import make_printable
from rtvc.voice.blend_syntax import parse_blend
from rtvc.voice.cache_directory import remove_cached_copies
from rtvc.voice.metadata import read_metadata
from rtvc.voice.names import SUFFIX, validate_name


class TrainingDescription(TypedDict):
    version: str
    recordings: int
    options: dict[str, bool | int | float | str | None]


class VoiceDescription(TypedDict):
    """The keys of `rtvc voices --json`. They are public: add to them, and never rename one."""

    name: str
    origin: Literal["bundled", "saved", "file"]
    kind: Literal["paired", "any-speaker"]
    method: str
    pitch_hz: int
    speech_seconds: int
    exemplars: int
    sample_rate: int
    megabytes: float
    path: str
    about: str
    context: int
    compression: float
    solver: str
    outdated: bool  # training again would improve it
    training: TrainingDescription | None  # None for a voice from before 0.3.0


def list_named_voices() -> dict[str, Path]:
    """Return the bundled voices, then the saved ones. A saved voice hides a bundled one of the same name."""
    return {
        path.stem: path
        for directory in (MODELS_DIRECTORY, get_voices_directory())
        for path in sorted(directory.glob(f"[!.]*{SUFFIX}"))
    }


def find_named_voice(name: str) -> Path:
    """Return the file of a bundled or saved voice, ignoring case. `name` is never read as a path."""
    voices = list_named_voices()
    if match := match_name(name, voices) or match_name(name.removesuffix(SUFFIX), voices):
        return voices[match]
    raise RtvcError(f"there is no voice '{name:.200}'. Give a {SUFFIX} file, or one of: {', '.join(voices)}.")


def find_voice(path_or_name: str | Path) -> Path:
    """Return the file at this path, or else that of the voice with this name."""
    if not isinstance(path_or_name, str | os.PathLike):
        raise RtvcError(f"'voice' is {reprlib.repr(path_or_name)}, but must be a path or a voice's name.")
    if os.path.isfile(path := os.path.expanduser(path_or_name)):
        return Path(path)
    if parse_blend(path_or_name):
        raise RtvcError(f"'{path_or_name!s:.200}' is a blend, which has no file. Save it as a voice first.")
    return find_named_voice(str(path_or_name))


def find_saved_voice(name: str) -> Path:
    """Return the file of a saved voice. "NAME.rtvc" is refused, since it may mean a file in the current directory."""
    if not isinstance(name, str) or not match_name(name, list_named_voices()):
        saved_names = [path.stem for path in list_named_voices().values() if path.parent == get_voices_directory()]
        raise RtvcError(f"there is no saved voice '{name}'. The saved voices are: {', '.join(saved_names) or 'none'}.")
    if (path := find_named_voice(name)).parent != get_voices_directory():
        raise RtvcError(f"'{name}' is bundled with rtvc and cannot be renamed or deleted.")
    return path


def describe_voice(path_or_name: str | Path) -> VoiceDescription:
    """Return what a voice's header says of it, without loading its arrays."""
    path = find_voice(path_or_name)
    metadata = read_metadata(path)
    origins: dict[Path, Literal["bundled", "saved"]] = {MODELS_DIRECTORY: "bundled", get_voices_directory(): "saved"}
    return VoiceDescription(
        name=path.stem,
        origin=origins.get(path.parent, "file"),
        kind=metadata.kind,
        method=make_printable(metadata.method),
        pitch_hz=round(2**metadata.pitch.mean),
        speech_seconds=round(metadata.speech_seconds),
        exemplars=metadata.exemplar_count,
        sample_rate=metadata.sample_rate,
        megabytes=round(path.stat().st_size / 1e6, 1),
        path=str(path),
        about=make_printable(" ".join(metadata.about.split())),
        context=metadata.context,
        compression=metadata.compression,
        solver=metadata.solver_kind,
        outdated=metadata.is_outdated,
        training=TrainingDescription(version=record.version, recordings=record.recording_count, options=record.options)
        if (record := metadata.training)
        else None,
    )


def resolve_voice_output_path(path_or_name: str | Path) -> Path:
    """Return where to write a voice: a path that ends in .rtvc as it is, and a name in the voices directory.

    A name that differs from a saved voice's only in case means that voice, as it would on Windows and macOS.
    """
    path = Path(os.path.expanduser(path_or_name))
    if path.suffix.lower() == SUFFIX and not os.path.isdir(path):
        return path
    if "/" in str(path_or_name) or os.sep in str(path_or_name):
        raise RtvcError(f"cannot write a voice to '{path_or_name}'. Give a file that ends in {SUFFIX}, or a bare name.")
    name = validate_name(str(path_or_name))
    return get_voices_directory() / f"{match_name(name, list_named_voices()) or name}{SUFFIX}"


def check_voice_output_path(path: Path, *, overwrite: bool) -> None:
    """Raise RtvcError, before any training, if a voice cannot or may not be written to `path`."""
    hides_bundled_voice = path.parent == get_voices_directory() and (MODELS_DIRECTORY / path.name).exists()
    if not overwrite and (path.exists() or hides_bundled_voice):
        raise OverwriteError(f"there is already a voice {path if path.exists() else repr(path.stem)}.")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise RtvcError(f"cannot write {path}: {directory} is not a writable directory. Choose another path.")


def resolve_new_voice_path(name: str, *, current_name: str | None = None) -> Path:
    """Return the file for a saved voice called `name`, which no voice but the one called `current_name` may have."""
    name = validate_name(name)
    if existing_name := match_name(name, list_named_voices().keys() - {current_name}):
        raise RtvcError(f"there is already a voice called '{existing_name}'. Choose another name.")
    return get_voices_directory() / f"{name}{SUFFIX}"


def rename_saved_voice(name: str, new_name: str) -> str:
    """Rename a saved voice's file and its takes directory. Returns the new name as stored."""
    path = find_saved_voice(name)
    new_path = resolve_new_voice_path(new_name, current_name=path.stem)
    takes_directory, new_takes_directory = get_takes_directory(path.stem), get_takes_directory(new_path.stem)
    if new_takes_directory.exists() and get_file_identity(new_takes_directory) != get_file_identity(takes_directory):
        if any(entry.is_file() for entry in new_takes_directory.rglob("*")):
            raise RtvcError(f"an unfinished voice called '{new_path.stem}' has takes. Choose another name.")
        shutil.rmtree(new_takes_directory, ignore_errors=True)
    remove_cached_copies(path)
    try:
        path.rename(new_path)
        if takes_directory.exists():
            takes_directory.rename(new_takes_directory)
    except OSError as error:
        raise create_write_error(error.filename2 or new_path, error) from None
    return new_path.stem


def delete_saved_voice(name: str) -> str:
    """Delete a saved voice's file and its takes, which must never train another voice. Returns its stored name."""
    path = find_saved_voice(name)
    remove_cached_copies(path)
    try:
        path.unlink()
        if (takes_directory := get_takes_directory(path.stem)).exists():
            shutil.rmtree(takes_directory)
    except OSError as error:
        raise RtvcError(f"cannot delete {error.filename}: {error.strerror}. Check its permissions.") from None
    return path.stem
