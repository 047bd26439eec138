"""The text form of a blend, "john:0.6,cori:0.4". This module loads neither voices nor numba."""

import math
import numbers
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Sequence

from rtvc.core.errors import RtvcError

MAX_PARENT_COUNT = 4
# A weight ends at a comma or at the end of the text, so the colon of a Windows drive never starts one.
_WEIGHT_PATTERN = re.compile(r":([-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)(?:, *|\Z)")


def normalize_weights(weights: Sequence[float]) -> tuple[float, ...]:
    """Return the weights scaled to sum to 1. Raises RtvcError for an invalid weight or count."""
    if not 2 <= len(weights) <= MAX_PARENT_COUNT:
        raise RtvcError(f"a blend takes 2 to {MAX_PARENT_COUNT} voices, not {len(weights)}, as in john:0.6,cori:0.4.")
    is_valid = all(isinstance(weight, numbers.Real) and weight >= 0 for weight in weights)
    if not is_valid or not 0 < (total := sum(weights)) < math.inf:
        raise RtvcError(f"'weights' is {reprlib.repr(weights)}, but must be numbers of at least 0, and not all 0.")
    return tuple(float(weight / total) for weight in weights)


def parse_blend(voice: object, *, allow_files: bool = True) -> list[tuple[str, float]]:
    """Return each (voice, weight) as written, or an empty list if `voice` is a single name, a file or not a string.

    Without `allow_files`, the file system is not consulted.
    """
    if not isinstance(voice, str) or ":" not in voice or (allow_files and os.path.isfile(os.path.expanduser(voice))):
        return []
    *parts, remainder = _WEIGHT_PATTERN.split(voice)
    if not parts:
        return []
    if remainder:
        raise RtvcError(f"'{remainder:.200}' has no weight. Write a blend as john:0.6,cori:0.4.")
    normalize_weights(weights := [float(text) for text in parts[1::2]])
    return list(zip(parts[::2], weights, strict=True))


def format_blend(parts: Iterable[tuple[str, float]]) -> str:
    return ",".join(f"{name}:{weight:g}" for name, weight in parts)


def list_voice_names(voice: str) -> list[str]:
    """Return the parents of a blend, or else `voice` alone."""
    return [name for name, _ in parse_blend(voice)] or [voice]


def map_voice_names(voice: str, function: Callable[[str], str]) -> str:
    """Apply `function` to each parent of a blend, or else to `voice` itself."""
    parts = parse_blend(voice)
    return format_blend((function(name), weight) for name, weight in parts) if parts else function(voice)


def replace_voice_name(voice: str, name: str, new_name: str) -> str:
    return map_voice_names(voice, lambda parent: new_name if parent == name else parent)


def get_parameter_key(voice: str) -> str:
    """Return the key of a voice's conversion parameters. All the blends of the same parents have one key."""
    return format_blend((name, 1) for name, _ in parse_blend(voice)) or voice


def is_reweighting(voice: str, new_voice: str) -> bool:
    """Return whether both are blends of the same parents, at different weights."""
    return voice != new_voice and get_parameter_key(voice) == get_parameter_key(new_voice)
