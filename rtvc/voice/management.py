"""Renaming and deleting a saved voice together with its takes and its preferences."""

import contextlib

from rtvc.core.errors import RtvcError
from rtvc.voice.library import delete_saved_voice, find_saved_voice, rename_saved_voice
from rtvc.voice.preferences import rename_voice_preferences
from rtvc.voice.presets import rename_voice_in_presets


def _move_preferences(name: str, new_name: str | None) -> None:
    with contextlib.suppress(RtvcError):  # the voice has changed already, and unwritable preferences cannot undo that
        rename_voice_preferences(name, new_name)


def rename_voice(name: str, new_name: str) -> str:
    """Rename a saved voice. Returns the new name as stored."""
    name = find_saved_voice(name).stem
    new_name = rename_saved_voice(name, new_name)
    _move_preferences(name, new_name)
    rename_voice_in_presets(name, new_name)
    return new_name


def delete_voice(name: str) -> str:
    """Delete a saved voice. Returns the name under which it was stored."""
    name = delete_saved_voice(name)
    _move_preferences(name, None)
    return name
