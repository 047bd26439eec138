import importlib
import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import pytest

from rtvc.dsp.compilation import cache
from rtvc.dsp.compilation.loader import ObjectFile
from rtvc.dsp.compilation.signature import describe_value
from rtvc.dsp.jit import WORKER_POOL, precompile_kernels

ORIGINAL_ENVIRONMENT = dict(os.environ)
KERNEL_HEADER = "import numpy as np\nfrom rtvc.dsp.jit import kernel\n"
CALLER_SOURCE = """
VALUE = 1
UNUSED = 5
@kernel
def get_value():
    return VALUE  # a comment
@kernel
def call():
    return 2 * get_value()
"""
OPERATIONS_SOURCE = """
@kernel
def reduce(x):
    return x.min(), x.max(), x.argmin(), x.argmax(), max(x[0], x[1], 2), min(len(x), 3)
@kernel
def fill(matrix):
    matrix[1:-1] = 7
    matrix[0][-2:] = 3
    return matrix.reshape(-1)
@kernel
def allocate(count):
    return np.zeros(count)[0]
@kernel
def write_index(out):
    out[0] = 1
@kernel
def add_one(out):
    out[0] += 1
"""


@pytest.fixture(scope="module")
def operations(tmp_path_factory):
    """A module of kernels with an empty cache."""
    directory = tmp_path_factory.mktemp("kernels")
    (directory / "kernel_operations.py").write_text(KERNEL_HEADER + OPERATIONS_SOURCE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(directory))
        WORKER_POOL.stop_idle_workers()
        yield importlib.import_module("kernel_operations")
        WORKER_POOL.stop_idle_workers()


@pytest.fixture(autouse=True)
def temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    cache.get_cache_directory.cache_clear()
    yield
    cache.get_cache_directory.cache_clear()


@pytest.fixture
def unwritable_home(tmp_path, monkeypatch):
    """No user, root included, can create a directory below a regular file."""
    (tmp_path / "cache").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))


def compute_caller_key(source, argument=()):
    exec(KERNEL_HEADER + source, namespace := {})
    return cache.compute_cache_key(namespace["call"].__wrapped__, describe_value((argument,)))


def test_each_dtype_and_layout_gets_its_own_code(operations):
    values = np.array([3, -1, 9, 4, -6, 5], np.float32)
    for x in (values, values[::-2], values.astype(np.int64), values):
        assert operations.reduce(x) == pytest.approx(operations.reduce.__wrapped__(x))


def test_slice_assignment_and_flattening_match_numpy(operations):
    np.testing.assert_array_equal(operations.fill(np.zeros((4, 3))), operations.fill.__wrapped__(np.zeros((4, 3))))


def test_precompilation_continues_after_python_code_fails_on_a_skipped_kernel(operations, monkeypatch):
    def run():
        operations.write_index(index := np.full(1, 99))
        operations.add_one(np.zeros((2, 1))[index[0]])

    precompile_kernels(run)
    monkeypatch.setattr(WORKER_POOL, "on_compile", pytest.fail)
    operations.add_one(out := np.zeros(1))
    assert out[0] == 1


def test_a_kernel_that_allocates_is_refused(operations):
    with pytest.raises(RuntimeError, match="allocate allocates"):
        operations.allocate(3)


@pytest.mark.parametrize("argument", [[1.0], "text", np.ones(3, ">f4")])
def test_an_unsupported_argument_is_refused(operations, argument):
    operations.reduce(np.ones(3, np.float32))
    with pytest.raises(TypeError, match="a kernel takes"):
        operations.reduce(argument)


def test_conversion_does_not_import_numba():
    program = "import sys, numpy, rtvc; rtvc.convert('john', numpy.zeros(999), 16000); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], env=ORIGINAL_ENVIRONMENT).strip() == b"False"


@pytest.mark.parametrize(
    ("old_text", "new_text", "changes_key"),
    [
        ("VALUE = 1", "VALUE = 2", True),
        ("VALUE = 1", "VALUE = 1.0", True),
        ("return VALUE", "return -VALUE", True),
        ("UNUSED = 5", "UNUSED = 6", False),
        ("# a comment", "\n# another", False),
    ],
)
def test_cache_key_covers_callees_and_their_constants_only(old_text, new_text, changes_key):
    edited_key = compute_caller_key(CALLER_SOURCE.replace(old_text, new_text))
    assert (edited_key != compute_caller_key(CALLER_SOURCE)) == changes_key


def test_cache_key_covers_the_field_order_of_a_state():
    states = [NamedTuple("State", [(name, int) for name in names])(1, 2) for names in ("ab", "ba")]
    assert len({compute_caller_key(CALLER_SOURCE, state) for state in states}) == 2


def test_a_truncated_file_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cache.write_object_file("key", object_file := ObjectFile("symbol", bytes(100), [], None))
    assert cache.read_object_file("key") == object_file
    os.truncate(cache.get_cache_directory() / "key", 90)
    assert cache.read_object_file("key") is None


def test_only_long_unused_files_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for name, age_days in {"old": 31, "recent": 29}.items():
        (path := cache.get_cache_directory() / name).touch()
        os.utime(path, (time.time() - age_days * 86_400,) * 2)
    cache.remove_unused_files()
    assert os.listdir(tmp_path / "rtvc/kernels") == ["recent"]


def test_unwritable_home_falls_back_to_the_temporary_directory(unwritable_home, tmp_path):
    assert cache.get_cache_directory().parent.parent == tmp_path


def test_a_temporary_directory_that_others_can_write_is_not_used(unwritable_home):
    cache.get_cache_directory().parent.chmod(0o777)
    cache.get_cache_directory.cache_clear()
    assert cache.get_cache_directory() is None
