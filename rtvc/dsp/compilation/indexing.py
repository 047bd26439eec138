"""Indexing of contiguous arrays, in a fraction of the instructions that numba's general implementation emits."""

import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin
from numba.np import arrayobj

_ZERO = cgutils.intp_t(0)


def _wrap_negative(builder: Any, index: Any, length: Any) -> Any:
    return builder.select(builder.icmp_signed("<", index, _ZERO), builder.add(index, length), index)


def _clip(builder: Any, value: Any, low: Any, high: Any) -> Any:
    value = builder.select(builder.icmp_signed("<", value, low), low, value)
    return builder.select(builder.icmp_signed(">", value, high), high, value)


def _list_index_types(index_type: Any) -> list[Any]:
    return list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]


def _selects_contiguous_items(array_type: Any, index_type: Any) -> bool:
    """Return whether the index is integers, of which the last may be a slice without a step instead."""
    *leading_types, last_type = _list_index_types(index_type)
    is_basic = isinstance(last_type, types.Integer) or (
        isinstance(last_type, types.SliceType) and not last_type.has_step
    )
    return array_type.layout == "C" and is_basic and all(isinstance(item, types.Integer) for item in leading_types)


def _locate_items(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, list[Any]]:
    """Return the pointer to the first selected item, and the selection's shape."""
    (array_type, index_type), (array, index) = signature.args[:2], arguments[:2]
    model, index_types = context.data_model_manager[array_type], _list_index_types(index_type)
    indices = cgutils.unpack_tuple(builder, index) if isinstance(index_type, types.BaseTuple) else [index]
    offset, shape = None, []
    for axis, length in enumerate(cgutils.unpack_tuple(builder, model.get(builder, array, "shape"))):
        if axis >= len(indices):
            start = _ZERO
            shape.append(length)
        elif isinstance(index_types[axis], types.SliceType):
            start, stop = (_wrap_negative(builder, builder.extract_value(indices[axis], i), length) for i in (0, 1))
            start = _clip(builder, start, _ZERO, length)
            shape.append(builder.sub(_clip(builder, stop, start, length), start))
        else:
            start = context.cast(builder, indices[axis], index_types[axis], types.intp)
            start = _wrap_negative(builder, start, length) if index_types[axis].signed else start
        offset = start if offset is None else builder.add(builder.mul(offset, length), start)
    return builder.gep(model.get(builder, array, "data"), [offset], inbounds=True), shape


def create_view(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    """Return a contiguous array."""
    model, item_size = context.data_model_manager[array_type], cgutils.intp_t(context.get_abi_sizeof(data.type.pointee))
    strides, item_count = [], cgutils.intp_t(1)
    for length in reversed(shape):
        strides.append(builder.mul(item_count, item_size))
        item_count = builder.mul(item_count, length)
    view = model.get_value_type()(None)
    fields = {"nitems": item_count, "itemsize": item_size, "data": data}
    fields |= {"shape": cgutils.pack_array(builder, shape), "strides": cgutils.pack_array(builder, strides[::-1])}
    for name, value in fields.items():
        view = model.set(builder, view, value, name)
    return view


def _get_items(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if not _selects_contiguous_items(*signature.args):
        is_tuple = isinstance(signature.args[1], types.BaseTuple)
        fallback = arrayobj.getitem_array_tuple if is_tuple else arrayobj.getitem_arraynd_intp
        return fallback(context, builder, signature, arguments)
    data, shape = _locate_items(context, builder, signature, arguments)
    if shape:
        return create_view(context, builder, signature.return_type, data, shape)
    return arrayobj.load_item(context, builder, signature.args[0], data)


def _fill_items(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type, value_type = signature.args
    if not _selects_contiguous_items(array_type, index_type):
        return arrayobj.setitem_array(context, builder, signature, arguments)
    data, shape = _locate_items(context, builder, signature, arguments)
    value = context.cast(builder, arguments[2], value_type, array_type.dtype)
    if shape:
        with cgutils.for_range(builder, functools.reduce(builder.mul, shape)) as loop:
            arrayobj.store_item(context, builder, array_type, value, builder.gep(data, [loop.index]))
    else:
        arrayobj.store_item(context, builder, array_type, value, data)
    return context.get_dummy_value()


def _flatten_array(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`reshape(-1)`, which numba allows on contiguous arrays only."""
    model = context.data_model_manager[signature.args[0]]
    data, item_count = (model.get(builder, arguments[0], name) for name in ("data", "nitems"))
    return create_view(context, builder, signature.return_type, data, [item_count])


def _get_length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(context.data_model_manager[signature.args[0]].get(builder, arguments[0], "shape"), 0)


def install_indexing() -> None:
    """numba prefers these to its own implementations, because their argument types are more specific."""
    for index_type in (types.Integer, types.SliceType, types.BaseTuple):
        lower_builtin(operator.getitem, types.Array, index_type)(_get_items)
        lower_builtin(operator.setitem, types.Array, index_type, types.Number)(_fill_items)
    lower_builtin("array.reshape", types.Array, types.Integer)(_flatten_array)
    lower_builtin(len, types.Array)(_get_length)
