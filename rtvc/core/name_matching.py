"""Comparing the names of voices, files, devices and settings."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable


def fold_name(name: str) -> str:
    """Return a key that is equal for names which differ only in case or in Unicode normalization form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def match_name(name: str, candidates: Collection[str]) -> str | None:
    """Return the candidate that equals `name`, or else the first that equals it after folding, or else None."""
    if name in candidates:
        return name
    key = fold_name(name)
    return next((candidate for candidate in candidates if fold_name(candidate) == key), None)


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return the remedy for an unknown `name`: the most similar candidate, or all of them."""
    candidates = list(candidates)
    similar_names = difflib.get_close_matches(name[:100], candidates, n=1)
    return f"Did you mean '{similar_names[0]}'?" if similar_names else f"Use one of: {', '.join(candidates)}."
