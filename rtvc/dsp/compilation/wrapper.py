"""Generates the function through which Python calls a kernel.

It checks the arguments' types and reads the arrays' addresses in place. numba's own wrapper allocates a reference
count for each array, takes far longer to compile, and needs numba at run time.
"""

import ctypes
import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rtvc.dsp.compilation.indexing import create_view
from rtvc.dsp.compilation.signature import ValueType

_BYTE, _INT, _INTP = ir.IntType(8), ir.IntType(32), cgutils.intp_t
_POINTER = _BYTE.as_pointer()
_C_CONTIGUOUS_FLAG = 1


class _ArrayObject(ctypes.Structure):
    """The start of numpy's PyArrayObject, after the object header. It is part of numpy's stable ABI."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


class _DtypeObject(ctypes.Structure):
    """Likewise, of PyArray_Descr."""

    _fields_ = (
        ("scalar_type", ctypes.c_void_p),
        ("kind", ctypes.c_char),
        ("code", ctypes.c_char),
        ("byte_order", ctypes.c_char),
    )


class _WrapperBuilder:
    """The wrapper is a PyCFunction. Its `self` is a tuple of ndarray, and then each value's expected Python type."""

    def __init__(self, context: Any, module: Any, symbol: str) -> None:
        function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER]), symbol)
        self._context, self._builder = context, ir.IRBuilder(function.append_basic_block())
        (self._expected_types, self._arguments), self._type_indices = function.args, itertools.count(1)
        self._mismatch_block = function.append_basic_block()
        with self._builder.goto_block(self._mismatch_block):
            not_implemented = ir.GlobalVariable(module, _BYTE, "_Py_NotImplementedStruct")
            self._builder.ret(self._build_value("O", [not_implemented]))
        self._array_type = self._get_item(self._expected_types, 0)

    def _call(self, name: str, result_type: Any, *arguments: Any) -> Any:
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, function_type, name), arguments)

    def _build_value(self, format_text: str, values: list[Any]) -> Any:
        module, function_type = self._builder.module, ir.FunctionType(_POINTER, [_POINTER], var_arg=True)
        function = cgutils.get_or_insert_function(module, function_type, "Py_BuildValue")
        return self._builder.call(function, [self._context.insert_const_string(module, format_text), *values])

    def _get_item(self, python_tuple: Any, index: int) -> Any:
        return self._call("PyTuple_GetItem", _POINTER, python_tuple, _INTP(index))

    def _load_field(self, python_object: Any, offset: int, field_type: Any) -> Any:
        """`offset` counts from the end of the object header."""
        pointer = self._builder.gep(python_object, [_INTP(object.__basicsize__ + offset)])
        return self._builder.load(self._builder.bitcast(pointer, field_type.as_pointer()))

    def _get_type(self, python_object: Any) -> Any:
        return self._load_field(python_object, -ctypes.sizeof(ctypes.c_void_p), _POINTER)

    def _require(self, actual: Any, operator: str, expected: Any) -> None:
        next_block = self._builder.append_basic_block()
        self._builder.cbranch(self._builder.icmp_unsigned(operator, actual, expected), next_block, self._mismatch_block)
        self._builder.position_at_end(next_block)

    def _unbox_array(self, value: Any, expected_type: Any, numba_type: Any) -> Any:
        builder, context, ndim = self._builder, self._context, numba_type.ndim
        self._require(self._call("PyType_IsSubtype", _INT, self._get_type(value), self._array_type), "!=", _INT(0))
        dtype = self._load_field(value, _ArrayObject.dtype.offset, _POINTER)
        self._require(self._load_field(dtype, _DtypeObject.scalar_type.offset, _POINTER), "==", expected_type)
        self._require(self._load_field(dtype, _DtypeObject.byte_order.offset, _BYTE), "!=", _BYTE(ord(">")))
        self._require(self._load_field(value, _ArrayObject.ndim.offset, _INT), "==", _INT(ndim))
        contiguity = builder.and_(self._load_field(value, _ArrayObject.flags.offset, _INT), _INT(_C_CONTIGUOUS_FLAG))
        self._require(contiguity, "!=" if numba_type.layout == "C" else "==", _INT(0))
        shape, strides = (
            builder.load(self._load_field(value, field.offset, ir.ArrayType(_INTP, ndim).as_pointer()))
            for field in (_ArrayObject.shape, _ArrayObject.strides)
        )
        data = self._load_field(value, _ArrayObject.data.offset, context.get_data_type(numba_type.dtype).as_pointer())
        view = create_view(context, builder, numba_type, data, cgutils.unpack_tuple(builder, shape))
        model = context.data_model_manager[numba_type]
        return view if numba_type.layout == "C" else model.set(builder, view, strides, "strides")

    def _unbox_items(self, value: Any, value_type: ValueType, numba_types: Any) -> list[Any]:
        self._require(self._call("PyTuple_Size", _INTP, value), "==", _INTP(len(value_type.items)))
        pairs = zip(value_type.items, numba_types, strict=True)
        return [self._unbox(self._get_item(value, index), *pair) for index, pair in enumerate(pairs)]

    def _unbox(self, value: Any, value_type: ValueType, numba_type: Any) -> Any:
        builder, context = self._builder, self._context
        expected_type = self._get_item(self._expected_types, next(self._type_indices))
        if isinstance(numba_type, types.Array):
            return self._unbox_array(value, expected_type, numba_type)
        self._require(self._get_type(value), "==", expected_type)
        if isinstance(numba_type, types.BaseTuple):
            return context.make_tuple(builder, numba_type, self._unbox_items(value, value_type, numba_type))
        if isinstance(numba_type, types.Float):
            return context.cast(
                builder, self._call("PyFloat_AsDouble", ir.DoubleType(), value), types.float64, numba_type
            )
        if isinstance(numba_type, types.Integer):
            integer = self._call("PyLong_AsUnsignedLongLongMask", ir.IntType(64), value)
            return context.cast(builder, integer, types.int64, numba_type)
        if isinstance(numba_type, types.Boolean):
            return cgutils.as_bool_bit(builder, self._call("PyObject_IsTrue", _INT, value))
        return context.get_dummy_value()

    def _format_result(self, value: Any, numba_type: Any) -> tuple[str, list[Any]]:
        """Return the format and the arguments for Py_BuildValue."""
        builder, context = self._builder, self._context
        if isinstance(numba_type, types.NoneType):
            return "", []
        if isinstance(numba_type, types.Float):
            return "d", [context.cast(builder, value, numba_type, types.float64)]
        if isinstance(numba_type, types.Integer | types.Boolean):
            return "L", [context.cast(builder, value, numba_type, types.int64)]
        if isinstance(numba_type, types.BaseTuple):
            pairs = zip(cgutils.unpack_tuple(builder, value, len(numba_type)), numba_type, strict=True)
            formats, arguments = zip(*itertools.starmap(self._format_result, pairs), strict=True)
            return f"({''.join(formats)})", list(itertools.chain(*arguments))
        raise TypeError(f"a kernel cannot return {numba_type} to Python")

    def build(self, signature: ValueType, descriptor: Any) -> None:
        builder, context, result_type = self._builder, self._context, descriptor.restype
        next(self._type_indices)  # that of the argument tuple
        arguments = self._unbox_items(self._arguments, signature, descriptor.argtypes)
        kernel = context.declare_function(builder.module, descriptor)
        thread_state = self._call("PyEval_SaveThread", _POINTER)
        status, result = context.call_conv.call_function(builder, kernel, result_type, descriptor.argtypes, arguments)
        self._call("PyEval_RestoreThread", ir.VoidType(), thread_state)
        with cgutils.if_unlikely(builder, status.is_error):
            message = context.insert_const_string(builder.module, f"invalid arguments for {descriptor.qualname}")
            error_type = builder.load(ir.GlobalVariable(builder.module, _POINTER, "PyExc_ValueError"))
            self._call("PyErr_SetString", ir.VoidType(), error_type, message)
            builder.ret(_POINTER(None))
        if isinstance(result_type, types.Array) and (result_type.ndim, result_type.layout) == (1, "C"):
            array = context.make_array(result_type)(context, builder, result)
            data, size = builder.bitcast(array.data, _POINTER), builder.mul(array.nitems, array.itemsize)
            builder.ret(self._call("PyBytes_FromStringAndSize", _POINTER, data, size))
        else:
            builder.ret(self._build_value(*self._format_result(result, result_type)))


def generate_wrapper(context: Any, descriptor: Any, signature: ValueType, symbol: str) -> Any:
    """Return an IR module that defines `symbol`, for the numba function that `descriptor` describes."""
    module = context.create_module("wrapper")
    _WrapperBuilder(context, module, symbol).build(signature, descriptor)
    return module
