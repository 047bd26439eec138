"""The inner loop of the networks: int8 weights times int16 activations, written in portable LLVM vector operations.

LLVM selects pmaddwd on x86 and smlal on Arm for this form. Its auto-vectoriser reaches half of the speed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from rtvc.dsp.jit import Intrinsic
from rtvc.dsp.prefetching import generate_prefetch

ROW_GROUP = 32  # rows that share each load of a pair of activations
_GROUP_BYTES = 2 * ROW_GROUP  # the weights of one pair of columns: a cache line
_VECTOR_ROWS = 8
_PREFETCH_BYTES = 8192
_INT8, _INT16, _INT32 = map(ir.IntType, (8, 16, 32))


def pack_weights(weights: NDArray[np.int8]) -> NDArray[np.int8]:
    """Order a matrix as `multiply_row_group` reads it: (row groups, column pairs, ROW_GROUP, 2), padded with zeros."""
    padded = np.pad(weights, ((0, -weights.shape[0] % ROW_GROUP), (0, weights.shape[1] % 2)))
    pairs = np.ascontiguousarray(padded).view(np.int16).reshape(-1, ROW_GROUP, padded.shape[1] // 2)
    return pairs.swapaxes(1, 2).ravel().view(np.int8)


def _get_pointer(builder: Any, data: Any, offset: Any, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), value_type.as_pointer())


def _select_lanes(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes)))


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from numba.core import cgutils

    weights, x, out = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3))
    weight_data, x_data, out_data, constant = weights.data, x.data, out.data, cgutils.intp_t
    sum_type, product_type = ir.VectorType(_INT32, _VECTOR_ROWS), ir.VectorType(_INT32, 2 * _VECTOR_ROWS)
    sums = {row: cgutils.alloca_once_value(builder, sum_type(None)) for row in range(0, ROW_GROUP, _VECTOR_ROWS)}
    with cgutils.for_range(builder, builder.lshr(x.nitems, constant(1))) as loop:
        line = builder.gep(weight_data, [builder.mul(loop.index, constant(_GROUP_BYTES))])
        generate_prefetch(builder, builder.gep(line, [constant(_PREFETCH_BYTES)]))
        pair_pointer = _get_pointer(builder, x_data, builder.shl(loop.index, constant(1)), ir.VectorType(_INT32, 1))
        pairs = _select_lanes(builder, builder.load(pair_pointer, align=2), [0] * _VECTOR_ROWS)
        activations = builder.sext(builder.bitcast(pairs, ir.VectorType(_INT16, 2 * _VECTOR_ROWS)), product_type)
        for row, row_sums in sums.items():
            pointer = _get_pointer(builder, line, constant(2 * row), ir.VectorType(_INT8, 2 * _VECTOR_ROWS))
            products = builder.mul(builder.sext(builder.load(pointer, align=1), product_type), activations)
            halves = (_select_lanes(builder, products, range(first, 2 * _VECTOR_ROWS, 2)) for first in (0, 1))
            builder.store(builder.add(builder.load(row_sums), builder.add(*halves)), row_sums)
    for row, row_sums in sums.items():
        values = builder.sitofp(builder.load(row_sums), ir.VectorType(ir.FloatType(), _VECTOR_ROWS))
        builder.store(values, _get_pointer(builder, out_data, constant(row), values.type), align=4)
    return context.get_dummy_value()


@Intrinsic
def multiply_row_group() -> Any:
    """(weights, x, out): out[:ROW_GROUP] = the first row group of packed `weights` times `x`, of even length."""
    from numba import extending, types

    return extending.intrinsic(lambda typing_context, weights, x, out: (types.none(weights, x, out), _generate_code))
