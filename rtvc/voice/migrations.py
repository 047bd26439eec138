"""Upgrades the header of a file of any released format version to the current one.

A migration adds the keys that its version introduced, with literal values that preserve the older file's behaviour.
From version 3 a voice may be a blend, so a later migration must also apply to each of its `parents`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rtvc.core.errors import RtvcError
from rtvc.core.invariants import require

Tree = dict[str, Any]


def _get_object(tree: Tree, key: str) -> Tree:
    require(isinstance(tree.get(key), dict), f"an object at '{key}'")
    return tree[key]


def _migrate_encoder_to_2(encoder: Tree) -> None:
    encoder["sounds"] = None


def _migrate_voice_to_2(voice: Tree) -> None:
    voice.update(next_residual=None, hint=None)
    if (features := _get_object(voice, "features")).get("encoder") is not None:
        _migrate_encoder_to_2(_get_object(features, "encoder"))


def _migrate_voice_to_3(voice: Tree) -> None:
    voice["fingerprints"] = None
    _get_object(voice, "summary")["training"] = None


# For each kind of file, the migrations from version 1 onward.
_MIGRATIONS: dict[str, list[Callable[[Tree], None]]] = {
    "voice": [_migrate_voice_to_2, _migrate_voice_to_3],
    "encoder": [_migrate_encoder_to_2],
}


def get_format_version(kind: str) -> int:
    return len(_MIGRATIONS[kind]) + 1


def build_header(tree: Tree, *, kind: str) -> Tree:
    return {"format": f"rtvc {kind}", "version": get_format_version(kind), kind: tree}


def migrate_header(header: Any, *, kind: str, path: Path) -> Tree:
    """Return the header's tree in the current version. Raises ValueError if it is not a header of this `kind`."""
    require(isinstance(header, dict) and header.get("format") == f"rtvc {kind}", f"the format 'rtvc {kind}'")
    version = header.get("version")
    require(type(version) is int and 1 <= version < 10_000, "a format version")
    if version > get_format_version(kind):
        raise RtvcError(f"{path} was made by a newer rtvc (format {version}). Upgrade rtvc.")
    tree = _get_object(header, kind)
    for migrate in _MIGRATIONS[kind][version - 1 :]:
        migrate(tree)
    return tree
