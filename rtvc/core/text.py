"""Making untrusted text safe to print."""

import re

# C0 and C1 controls, line and paragraph separators, bidirectional overrides, and lone surrogates (the bytes of a
# file name that is not UTF-8). Joiners and variation selectors are absent: emoji and several scripts need them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def make_printable(text: object) -> str:
    """Return `str(text)` as one line that cannot control a terminal. Control characters become backslash escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))
