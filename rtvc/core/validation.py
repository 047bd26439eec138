"""Checking values against type annotations with msgspec, and wording the errors."""

import contextlib
import functools
import os
import reprlib
from typing import Any, Literal, NamedTuple

import msgspec
import msgspec.inspect

from rtvc.core.errors import RtvcError

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Constraints(NamedTuple):
    """The values that a scalar annotation admits. Both limits are inclusive."""

    kind: Literal["boolean", "integer", "number", "string"]
    nullable: bool = False
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[Any, ...] = ()

    def format_requirement(self) -> str:
        if self.choices:
            return f"one of {', '.join(map(str, self.choices))}"
        noun = {"boolean": "true or false", "integer": "a whole number", "number": "a number", "string": "a name"}
        if self.minimum is None:
            return noun[self.kind]
        limits = f"of at least {self.minimum}" if self.maximum is None else f"from {self.minimum} to {self.maximum}"
        return f"{noun[self.kind]} {limits}"


@functools.cache
def get_constraints(annotation: Any) -> Constraints:
    """`annotation` is bool, int, float, str or a Literal, optionally with `msgspec.Meta` limits and `| None`."""
    info = msgspec.inspect.type_info(annotation)
    nullable = False
    if isinstance(info, msgspec.inspect.UnionType):
        nullable, info = info.includes_none, info.types[0]
    match info:
        case msgspec.inspect.BoolType():
            return Constraints("boolean", nullable)
        case msgspec.inspect.IntType(ge=minimum, le=maximum):
            return Constraints("integer", nullable, minimum, maximum)
        case msgspec.inspect.FloatType(ge=low, le=high):
            return Constraints("number", nullable, low, high)
        case msgspec.inspect.LiteralType(values=values):
            kind: Any = "integer" if isinstance(values[0], int) else "string"
            return Constraints(kind, nullable, choices=values)
    return Constraints("string", nullable)


def _to_builtin(value: Any, constraints: Constraints) -> Any:
    """Convert the equivalents of built-in values, which msgspec rejects, without loss."""
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = value.item()
    if constraints.kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if constraints.kind == "string" and (isinstance(value, os.PathLike) or type(value) is int):  # int: a device index
        return str(value)
    return value.lower() if constraints.choices and isinstance(value, str) else value


def validate_value(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` as the type of `annotation`, or raise RtvcError naming the parameter and its value."""
    constraints = get_constraints(annotation)
    try:
        return msgspec.convert(_to_builtin(value, constraints), annotation)
    except ValueError:  # msgspec.ValidationError, or an integer too long to format
        shown = reprlib.repr(value)
        raise RtvcError(f"'{name}' is {shown}, but must be {constraints.format_requirement()}.") from None


def parse_value(name: str, text: str, annotation: Any) -> Any:
    """Like `validate_value`, for text. The annotation decides the type, so "010" is ten or a name, never octal."""
    kind = get_constraints(annotation).kind
    value: Any = text
    if kind == "boolean":
        value = _BOOLEAN_WORDS.get(text.lower(), text)
    elif kind != "string":
        with contextlib.suppress(ValueError):
            value = int(text) if text.lstrip("+-").isdecimal() else float(text)
    return validate_value(name, value, annotation)
