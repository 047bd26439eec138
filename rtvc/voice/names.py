"""The rule for the names of saved voices, shared by every interface.

A name is also a file name, and voices move between machines, so it must be valid on Linux, macOS and Windows.
"""

import ntpath
import reprlib
import unicodedata
from collections.abc import Iterable

from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import fold_name
from rtvc.core.text import make_printable

SUFFIX = ".rtvc"
MAX_NAME_LENGTH = 60  # code points; at 4 bytes each, the file name stays within 255 bytes
_FORBIDDEN_CHARACTERS = '/\\:*?"<>|'


def _find_violation(name: str) -> str | None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        return f"it has {len(name)} characters. Use 1 to {MAX_NAME_LENGTH}"
    if make_printable(name) != name:
        return "it contains a control character. Remove it"
    if not set(name).isdisjoint(_FORBIDDEN_CHARACTERS):
        return f"a file name cannot contain any of {' '.join(_FORBIDDEN_CHARACTERS)}. Remove them"
    if name != name.strip().strip("."):
        return "it starts or ends with a dot or a space. Remove that"
    if all(unicodedata.category(character)[0] in "CMZ" for character in name):
        return "it has no visible character. Add one"
    if name.lower().endswith(SUFFIX):
        return f"it ends in {SUFFIX}, which marks a file. Remove that ending"
    if ntpath.isreserved(name):
        return "Windows reserves it for a device. Choose another name"
    return None


def validate_name(name: str, *, kind: str = "voice") -> str:
    """Return `name` in Unicode normalization form C, or raise RtvcError with the rule that it breaks."""
    if not isinstance(name, str):
        raise RtvcError(f"'name' is {reprlib.repr(name)}, but must be text.")
    name = unicodedata.normalize("NFC", name)
    if violation := _find_violation(name):
        raise RtvcError(f"'{name[: MAX_NAME_LENGTH + 1]}' cannot be a {kind}'s name: {violation}.")
    return name


def derive_unused_name(text: str, used_names: Iterable[str]) -> str:
    """Return a valid name that resembles `text`, such as an imported file's stem, and matches none of `used_names`."""
    text = unicodedata.normalize("NFC", text)
    base = "".join("_" if c in _FORBIDDEN_CHARACTERS or make_printable(c) != c else c for c in text)
    base = base[:MAX_NAME_LENGTH].strip().strip(". ")
    if _find_violation(base):
        base = base.replace(".", "_") or "voice"
    used_keys = set(map(fold_name, used_names))
    name, number = base, 1
    while _find_violation(name) or fold_name(name) in used_keys:
        number += 1
        name = f"{base[: MAX_NAME_LENGTH - len(str(number)) - 1].strip()} {number}".strip()
    return name
