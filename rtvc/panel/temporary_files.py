"""The panel's temporary directory, for uploads and results. It is removed however the panel ends."""

import collections
import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from rtvc.core.errors import RtvcError

_PREFIX = "rtvc-panel-"
_LOCK_NAME = "owner.lock"
_MAX_UNCLAIMED_UPLOADS = 8
# Standard input closes when the panel ends, even by SIGKILL. The retries outlast a job that is still writing.
_CLEANUP_SCRIPT = """
import os, shutil, signal, sys, time
for name in ("SIGINT", "SIGTERM", "SIGHUP"):
    hasattr(signal, name) and signal.signal(getattr(signal, name), signal.SIG_IGN)
sys.stdin.read()
for _ in range(20):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


def _remove_abandoned_directories() -> None:
    """Remove what a power failure left. A running panel has its lock file locked, or on Windows open."""
    for lock_path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK_NAME}"):
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                lock_path.unlink()
            else:
                import fcntl

                if lock_path.parent.lstat().st_uid != os.getuid():
                    continue
                with lock_path.open("rb+") as lock_file:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock_path.parent)


class TemporaryFileStore:
    """A context manager. The page refers to each subdirectory by its name, a random key."""

    def __init__(self) -> None:
        self._unclaimed_uploads: dict[str, Path] = {}
        self._upload_bytes: collections.Counter[str] = collections.Counter()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        _remove_abandoned_directories()
        self._root = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._cleanup.enter_context(
            subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _CLEANUP_SCRIPT, self._root],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # survives the closing of the console
            )
        )
        if sys.platform == "win32":
            self._cleanup.enter_context((self._root / _LOCK_NAME).open("wb"))
        else:
            import fcntl

            new_lock_path = self._root / "new.lock"  # renamed once locked, so that no other panel finds it unlocked
            fcntl.flock(self._cleanup.enter_context(new_lock_path.open("wb")), fcntl.LOCK_EX)
            new_lock_path.rename(self._root / _LOCK_NAME)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()  # closes the cleanup process's input, and waits for it

    def create_directory(self) -> Path:
        (directory := self._root / secrets.token_hex(8)).mkdir()
        return directory

    @contextlib.contextmanager
    def use_directory(self, directory: Path | None = None) -> Iterator[Path]:
        """Yield `directory`, or a new one, and remove it afterwards."""
        directory = directory or self.create_directory()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def create_upload(self) -> str:
        if len(self._unclaimed_uploads) >= _MAX_UNCLAIMED_UPLOADS:
            self.delete_upload(next(iter(self._unclaimed_uploads)))
        directory = self.create_directory()
        self._unclaimed_uploads[directory.name] = directory
        return directory.name

    def get_upload(self, key: str) -> Path:
        if key not in self._unclaimed_uploads:
            raise RtvcError("those files are no longer here. Choose them again.")
        return self._unclaimed_uploads[key]

    def add_upload_bytes(self, key: str, byte_count: int) -> int:
        """Count a further file of an upload, and return the upload's total size."""
        self.get_upload(key)
        self._upload_bytes[key] += byte_count
        return self._upload_bytes[key]

    def claim_upload(self, key: str) -> Path:
        """Return an upload's directory, which the caller must then remove."""
        self.get_upload(key)
        return self._unclaimed_uploads.pop(key)

    def delete_upload(self, key: str) -> None:
        if directory := self._unclaimed_uploads.pop(key, None):
            shutil.rmtree(directory, ignore_errors=True)

    def strip_temporary_paths(self, message: str) -> str:
        """Make a message about an upload name the user's file, not the temporary copy."""
        return re.sub(rf"{re.escape(str(self._root))}[/\\][0-9a-f]{{16}}[/\\]?", "", message)


def list_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file())


def get_single_file(directory: Path) -> Path:
    if len(files := list_files(directory)) != 1:
        raise RtvcError(f"{len(files)} files were chosen, but this takes one. Choose a single file.")
    return files[0]
