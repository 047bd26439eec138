"""Writing files so that a failure never damages existing data."""

import contextlib
import errno
import functools
import itertools
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rtvc.core.errors import RtvcError

if sys.platform != "win32":
    import fcntl

_REPLACE_RETRY_SECONDS = (0.05, 0.2)  # on Windows, a virus scanner or a reader may hold the destination briefly
_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_active_temporary_paths: set[Path] = set()


def create_write_error(path: Path | str, error: OSError) -> RtvcError:
    remedy = "Free some space" if error.errno in _NO_SPACE_ERRNOS else "Check the path and its permissions"
    return RtvcError(f"cannot write {path}: {error.strerror or error}. {remedy}, or choose another path.")


@functools.cache  # once per directory and process, so that a batch does not rescan its output for every file
def _remove_abandoned_files(directory: Path) -> None:
    """Delete the temporary files of killed writers. A live writer has its file locked, or on Windows open."""
    for path in directory.glob(".rtvc-*.part"):
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                if time.time() - path.stat().st_mtime > 1:  # a writer closes its file just before renaming it
                    path.unlink()
            else:
                with path.open("rb+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()


def _create_temporary_file(directory: Path, mode: int) -> tuple[Path, int]:
    """Return the path and the descriptor of a new, locked file."""
    while True:
        path = directory / f".rtvc-{os.urandom(6).hex()}.part"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        if path.exists():  # another process may have removed it before it was locked
            return path, descriptor
        os.close(descriptor)


def _replace_file(temporary_path: Path, path: Path) -> bool:
    """Return False if `path` exists and cannot be replaced, as on Windows while a player has it open."""
    for delay_seconds in (0, *_REPLACE_RETRY_SECONDS):
        time.sleep(delay_seconds)
        try:
            temporary_path.replace(path)
        except PermissionError:
            if not path.exists():
                raise
        else:
            return True
    return False


def find_unused_path(path: Path) -> Path:
    """Return `path`, or else the first of "STEM 2.SUFFIX", "STEM 3.SUFFIX"... that does not exist."""
    numbered_paths = (path.with_stem(f"{path.stem} {number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered_paths) if not os.path.lexists(candidate))


@contextlib.contextmanager
def write_atomically(
    path: Path, *, overwrite: bool = True, keep_if_blocked: bool = False, private: bool = False
) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has ended without an error.

    The destination is blocked if it cannot be replaced, or if it exists by then and `overwrite` is false. That raises
    RtvcError; with `keep_if_blocked` the finished file is first saved beside it under an unused name. A `private`
    file is readable by its owner alone. A symbolic link is followed, and a replaced file keeps its permissions.
    """
    try:
        destination = Path(os.path.realpath(path))
        if destination.exists() and not destination.is_file():
            raise RtvcError(f"cannot write {path}: it is not a regular file. Choose another path.")
        destination.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_files(destination.parent)
        temporary_path, descriptor = _create_temporary_file(destination.parent, 0o600 if private else 0o666)
        with contextlib.ExitStack() as cleanup:
            _active_temporary_paths.add(temporary_path)
            cleanup.callback(_active_temporary_paths.discard, temporary_path)
            cleanup.callback(temporary_path.unlink, missing_ok=True)
            file = cleanup.enter_context(open(descriptor, "rb+", buffering=0))
            yield temporary_path
            os.fsync(descriptor)
            if sys.platform == "win32":
                file.close()  # an open file cannot be renamed
            elif not private:
                with contextlib.suppress(OSError):
                    shutil.copymode(destination, temporary_path)
            if not overwrite and destination.exists():
                message = f"{path} exists already."
            elif _replace_file(temporary_path, destination):
                return
            else:
                message = f"cannot replace {path}: it is protected, or open in another program."
            if not keep_if_blocked:
                raise RtvcError(f"{message} Choose another path.")
            raise RtvcError(f"{message} The new file is {temporary_path.replace(find_unused_path(destination))}.")
    except OSError as error:
        raise create_write_error(path, error) from None


def discard_unfinished_files() -> None:
    """Delete the temporary files of every thread, before the process exits without waiting for them."""
    for path in _active_temporary_paths.copy():
        with contextlib.suppress(OSError):
            path.unlink()


def get_file_identity(path: Path) -> tuple[int, int] | None:
    """Return a key that links and case-insensitive names of one file share, or None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise RtvcError if one of `outputs` is the same file as one of `inputs`."""
    input_identities = set(map(get_file_identity, inputs)) - {None}
    for output in outputs:
        if get_file_identity(output) in input_identities:
            raise RtvcError(f"{output} is one of the inputs and would be overwritten. Choose another output.")
