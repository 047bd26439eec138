"""A zip of `header.json` and `.npy` arrays. Reading it cannot run code or allocate more than a fixed limit."""

import contextlib
import json
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtvc.core.errors import RtvcError
from rtvc.core.invariants import require

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_MAGNITUDE = 1e9  # of any stored number
_MAX_HEADER_BYTES = 2**20
_FLOAT16_INFINITY_BITS = 0x7C00
_CHUNK_BYTES = 2**16  # zipfile copies with the GIL held, which must not delay an audio callback
_HEADER_NAME = "header.json"
_NPY_MAGIC = b"\x93NUMPY\x01\x00"
# NumPy's own parser evaluates the header as Python source, and fails on a corrupt one in too many ways.
_NPY_HEADER = re.compile(rb"\{'descr': '([<|][a-z]\d)', 'fortran_order': False, 'shape': \(([\d, ]{0,60})\), \} *\n")
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    ValueError,
    OverflowError,
    RuntimeError,
)


def _has_bounded_values(array: NDArray[Any]) -> bool:
    if array.dtype == np.float16:  # NumPy's float16 arithmetic is slow, and every finite value is within the bound
        return bool((array.view(np.uint16) & 0x7FFF).max(initial=0) < _FLOAT16_INFINITY_BITS)
    return bool((np.abs(array) < MAX_MAGNITUDE).all())


class ArchiveReader:
    """Its methods raise ValueError for invalid content."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file, self._remaining_bytes = file, MAX_UNPACKED_BYTES

    def _get_member_info(self, name: str) -> zipfile.ZipInfo:
        require(name in self._file.NameToInfo, f"a member named {name!r:.60}")
        info = self._file.getinfo(name)
        require(info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "deflate or no compression")
        self._remaining_bytes -= info.file_size  # a header can refer to one member many times
        require(self._remaining_bytes >= 0, f"at most {MAX_UNPACKED_BYTES} bytes of arrays")
        return info

    def read_header(self) -> Any:
        info = self._get_member_info(_HEADER_NAME)
        require(info.file_size <= _MAX_HEADER_BYTES, f"at most {_MAX_HEADER_BYTES} bytes in {_HEADER_NAME}")
        with self._file.open(info) as member:
            return json.loads(member.read(info.file_size))

    def read_array(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a writable C-contiguous array of at least one dimension, with only finite values."""
        info = self._get_member_info(name)
        with self._file.open(info) as member:
            require(member.read(len(_NPY_MAGIC)) == _NPY_MAGIC, "an npy file of version 1.0")
            match = _NPY_HEADER.fullmatch(member.read(int.from_bytes(member.read(2), "little")))
            if not match or match[1].decode() != dtype.str:
                raise ValueError(f"expected the npy header of a C-contiguous {dtype} array")
            shape = tuple(map(int, match[2].replace(b",", b" ").split()))
            byte_count = info.file_size - member.tell()
            require(shape and math.prod(shape) * dtype.itemsize == byte_count, f"the data of shape {shape}")
            array = np.empty(shape, dtype)
            data = array.reshape(-1).view(np.uint8)
            for start in range(0, byte_count, _CHUNK_BYTES):  # a short chunk raises ValueError
                data[start : start + _CHUNK_BYTES] = np.frombuffer(member.read(_CHUNK_BYTES), np.uint8)
        require(dtype.kind != "f" or _has_bounded_values(array), "finite values")
        require(dtype.kind != "b" or array.view(np.uint8).max(initial=0) <= 1, "booleans of 0 or 1")
        return array


@contextlib.contextmanager
def open_archive(path: Path, *, kind: str) -> Iterator[ArchiveReader]:
    """Yield a reader. A ValueError in the block becomes an RtvcError that calls the file a damaged `kind`."""
    with contextlib.ExitStack() as stack:
        try:
            raw_file = stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise RtvcError(f"cannot read {path}: {error.strerror}. Check the path.") from None
        try:
            file = stack.enter_context(zipfile.ZipFile(raw_file))
            if sum(member.file_size for member in file.infolist()) > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES // 2**30} GiB"
                raise RtvcError(f"{path} would unpack to more than {limit}, the limit. Train a smaller {kind}.")
            yield ArchiveReader(file)
        except _CORRUPTION_ERRORS as error:
            cause = " ".join(str(error).split())[:160] or "it is truncated"
            raise RtvcError(f"{path} is damaged or not an rtvc {kind} ({cause}). Copy or train it again.") from None


def write_archive(path: Path, header: Any, arrays: dict[str, NDArray[Any]]) -> None:
    """`arrays` maps member names to arrays. Raises RtvcError for an archive that the reader would refuse by size."""
    header_bytes = json.dumps(header, indent=1).encode()
    if len(header_bytes) > _MAX_HEADER_BYTES:
        raise RtvcError(f"the header has {len(header_bytes)} bytes; the limit is {_MAX_HEADER_BYTES}. Shorten 'about'.")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as file:
        with file.open(_HEADER_NAME, "w") as member:
            member.write(header_bytes)
        for name, array in arrays.items():
            with file.open(name, "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
