"""Cache prefetching. Between the frames of a live stream, weights and exemplars leave the CPU's caches."""

from typing import Any

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import Intrinsic, kernel

_CACHE_LINE_FLOATS = 16
_READ, _LOCALITY, _DATA_CACHE = 0, 2, 1


def generate_prefetch(builder: Any, pointer: Any) -> None:
    """`pointer` need not be valid."""
    from llvmlite import ir
    from numba.core import cgutils

    arguments = builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, (_READ, _LOCALITY, _DATA_CACHE))
    function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), arguments)


@Intrinsic
def _prefetch_item() -> Any:
    from numba import extending, types

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        generate_prefetch(builder, builder.gep(data, [arguments[1]]))
        return context.get_dummy_value()

    return extending.intrinsic(lambda typing_context, vector, index: (types.none(vector, types.intp), generate_code))


@kernel
def prefetch_vector(vector: Floats) -> None:
    for index in range(0, len(vector), _CACHE_LINE_FLOATS):
        _prefetch_item(vector, index)
