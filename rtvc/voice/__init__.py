"""The voice model, its file format and the voice library."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtvc.voice.model import Voice

__all__ = ["Voice"]


def __getattr__(name: str) -> Any:
    """Import `Voice` on first use, so that listing voices does not load numba."""
    if name != "Voice":
        raise AttributeError(f"module 'rtvc.voice' has no attribute '{name}'")
    from rtvc.voice.model import Voice

    return Voice
