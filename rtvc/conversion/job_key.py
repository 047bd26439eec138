"""The hash of everything that decides an output file, by which a repeated batch recognises finished work."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from rtvc.core.version import VERSION


def compute_digest(*values: Any) -> str:
    """Hash arrays, scalars, and dataclasses and sequences of them, such as a `Voice`."""
    digest = hashlib.sha256()

    def update(value: Any) -> None:
        if isinstance(value, np.ndarray):
            digest.update(np.ascontiguousarray(value).data)
        elif dataclasses.is_dataclass(value):
            update([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif isinstance(value, list | tuple):
            for item in value:
                update(item)
        else:
            digest.update(f"{value!a};".encode())

    update(values)
    return digest.hexdigest()[:32]


@functools.cache
def _get_program_revision() -> tuple[str, int]:
    """The version alone would not change in a checkout or in an install from git."""
    return VERSION, max(path.stat().st_mtime_ns for path in Path(__file__).parents[1].rglob("*.py"))


def compute_job_key(source: Path, *parameters: Any) -> str | None:
    """Return None if `source` is not a regular file, whose content its size and modification time stand for."""
    if not source.is_file():
        return None
    status = source.stat()
    file_revision = os.path.realpath(source), status.st_size, status.st_mtime_ns
    return compute_digest(_get_program_revision(), file_revision, parameters)
