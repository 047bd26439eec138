"""The record of the files that rtvc has written, which decides what a later run may replace or skip.

A file is identified by the hash of its content. So it is still known after a move, it becomes the user's own once it
is edited, and it carries no mark of rtvc. Each line of the ledger is that hash and the key of the job that wrote it.
"""

import contextlib
import functools
import hashlib
from pathlib import Path

from rtvc.core.errors import OverwriteError, RtvcError
from rtvc.core.paths import get_data_directory

_DIGEST_LENGTH = 32  # hexadecimal digits


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


class OutputLedger:
    def __init__(self) -> None:
        self._path = get_data_directory() / "outputs.log"

    @functools.cached_property
    def _job_keys_by_digest(self) -> dict[str, set[str]]:
        job_keys: dict[str, set[str]] = {}
        with contextlib.suppress(OSError):
            for line in self._path.read_text("ascii", "replace").splitlines():
                digest, _, job_key = line.partition(" ")
                job_keys.setdefault(digest, set()).add(job_key)
        return job_keys

    def get_job_keys(self, path: Path) -> set[str]:
        """Return the keys of the jobs that wrote exactly the content of `path`. It is empty for any other file."""
        try:
            return self._job_keys_by_digest.get(_hash_file(path), set())
        except OSError:
            return set()

    def require_replaceable(self, path: Path) -> set[str]:
        """Like `get_job_keys`, but raise RtvcError if `path` exists and is not an unchanged output of rtvc."""
        if not path.exists():
            return set()
        if not path.is_file():
            raise RtvcError(f"cannot write {path}: it is not a regular file. Choose another output.")
        if job_keys := self.get_job_keys(path):
            return job_keys
        raise OverwriteError(f"{path} exists, and rtvc has no record of writing it.")

    def add_output(self, path: Path, job_key: str | None = None) -> None:
        """Record a finished file. If the ledger is unwritable, the file is merely protected like any other."""
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as ledger:  # one append, so concurrent writers do not interleave
                ledger.write(f"{_hash_file(path)} {job_key or '-'}\n".encode())
