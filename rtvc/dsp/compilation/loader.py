"""Turns a compiled kernel's object file into a Python function."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import llvmlite.binding as llvm
import numpy as np

from rtvc.dsp.compilation.signature import ValueType

_METH_VARARGS = 1
_create_builtin_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class ObjectFile(NamedTuple):
    symbol: str  # of the function that Python calls
    code: bytes
    library_paths: list[str]  # the shared libraries that it calls
    result_dtype: str | None  # if the kernel returns a vector, whose bytes the function then returns


class _MethodDefinition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_method_definitions: list[_MethodDefinition] = []  # they must outlive their functions


@functools.cache
def get_host_cpu() -> tuple[str, str]:
    """Return LLVM's name for the CPU, and its feature list."""
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # on some platforms the name implies the features
        return llvm.get_host_cpu_name(), ""


@functools.cache
def _get_engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine._dispose = lambda: None  # a daemon thread may be inside a kernel when the interpreter exits
    return engine


def load_function(object_file: ObjectFile, signature: ValueType) -> Callable[..., Any]:
    """The function returns NotImplemented for arguments of another signature. Not thread-safe."""
    engine = _get_engine()
    for path in object_file.library_paths:
        llvm.load_library_permanently(path)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file.code))
    engine.finalize_object()
    address = engine.get_function_address(object_file.symbol)
    _method_definitions.append(definition := _MethodDefinition(object_file.symbol.encode(), address, _METH_VARARGS))
    expected_types = (np.ndarray, *signature.iterate_python_types())
    function = cast(Callable[..., Any], _create_builtin_function(ctypes.byref(definition), expected_types, None))
    if not (dtype := object_file.result_dtype):
        return function

    def call_for_vector(*arguments: Any) -> Any:
        result = function(*arguments)
        return result if result is NotImplemented else np.frombuffer(result, dtype).copy()

    return call_for_vector
