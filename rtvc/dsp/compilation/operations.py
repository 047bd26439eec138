"""Direct implementations of the builtins and array operations whose numba versions compile slowly or allocate."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, overload_method


def _define_extremum(comparison: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """numba compiles `min` and `max` from Python source again for each combination of types."""

    def select_extremum(*values: Any) -> None:
        raise NotImplementedError

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = select_extremum

        def generic(self, argument_types: Any, keyword_types: Any) -> Any:
            result_type = self.context.unify_types(*map(types.unliteral, argument_types))
            is_valid = len(argument_types) > 1 and isinstance(result_type, types.Number | types.Boolean)
            return signature(result_type, *[result_type] * len(argument_types)) if is_valid else None

    def generate_code(context: Any, builder: Any, call_signature: Any, values: Any) -> Any:
        compare = context.get_function(comparison, signature(types.boolean, *call_signature.args[:2]))
        result = values[0]
        for value in values[1:]:
            result = builder.select(compare(builder, (value, result)), value, result)
        return result

    templates.infer_global(select_extremum, types.Function(Template))
    lower_builtin(select_extremum, types.VarArg(types.Any))(generate_code)
    return select_extremum


BUILTIN_REPLACEMENTS = {"min": _define_extremum(operator.lt), "max": _define_extremum(operator.gt)}


def _multiply_complex(context: Any, builder: Any, call_signature: Any, arguments: Any) -> Any:
    """numba's version recovers infinities from NaN products, and its branches prevent vectorisation."""
    (a, b), (c, d) = (cgutils.unpack_tuple(builder, argument, 2) for argument in arguments)
    real = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
    imaginary = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
    return builder.insert_value(builder.insert_value(arguments[0], real, 0), imaginary, 1)


def _define_reductions(name: str, comparison: Callable[[Any, Any], Any]) -> None:
    def find_value(array: Any) -> Any:
        values = array.flat
        result = values[0]
        for value in values:
            result = value if comparison(value, result) else result
        return result

    def find_index(array: Any) -> Any:
        values, best_index = array.flat, 0
        for index in range(array.size):
            best_index = index if comparison(values[index], values[best_index]) else best_index
        return best_index

    overload_method(types.Array, name, strict=False)(lambda array: find_value)
    overload_method(types.Array, f"arg{name}", strict=False)(lambda array: find_index)


def install_operations(typing_context: Any) -> None:
    """Replace complex multiplication, and an array's `min`, `max`, `argmin` and `argmax`."""
    for operation, value_type in itertools.product((operator.mul, operator.imul), types.complex_domain):
        lower_builtin(operation, value_type, value_type)(_multiply_complex)
    method_templates = typing_context._attributes[types.Array]
    builtin_count = len(method_templates)
    _define_reductions("min", operator.lt)
    _define_reductions("max", operator.gt)
    typing_context.refresh()
    method_templates[:] = method_templates[builtin_count:] + method_templates[:builtin_count]
