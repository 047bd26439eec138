"""The argument types for which a kernel is compiled, described without numba."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class ValueType(NamedTuple):
    python_type: type  # of a scalar, a tuple, or an array's elements
    ndim: int | None = None  # None unless it is an array
    is_contiguous: bool = False
    items: tuple["ValueType", ...] = ()  # of a tuple
    field_names: tuple[str, ...] = ()  # of a named tuple

    def iterate_python_types(self) -> Iterator[type]:
        """Yield this value's type and then those of its items, depth first."""
        yield self.python_type
        for item in self.items:
            yield from item.iterate_python_types()


def describe_value(value: Any) -> ValueType:
    """A kernel's signature is the description of the tuple of its arguments."""
    if isinstance(value, np.ndarray) and value.dtype.isnative:
        return ValueType(value.dtype.type, value.ndim, value.flags.c_contiguous)
    if isinstance(value, tuple):
        items = tuple(map(describe_value, value))
        return ValueType(type(value), items=items, field_names=getattr(value, "_fields", ()))
    if value is None or isinstance(value, int | float | np.bool_ | np.integer | np.floating):
        return ValueType(type(value))
    raise TypeError(f"a kernel takes real numbers, native arrays and tuples of them, but got {value!r}")
