"""The typed commands of a session, and their spelling as `rtvc ctl` words.

In JSON a command is an object whose "type" is the class name. For every switch, `enabled=None` toggles.
"""

from typing import Any, Literal

import msgspec

from rtvc.core.errors import RtvcError
from rtvc.core.validation import parse_value
from rtvc.settings.schema import ConversionParameters
from rtvc.voice.presets import NO_PRESET


class _Command(msgspec.Struct, tag=True, frozen=True, forbid_unknown_fields=True):
    pass


class GetStatus(_Command, frozen=True):
    pass


class Start(_Command, frozen=True):
    pass


class Stop(_Command, frozen=True):
    pass


class SetMute(_Command, frozen=True):
    enabled: bool | None = None


class PushToTalk(_Command, frozen=True):
    """Unmute while a key is held. `issued_at` is the Unix time of the key event, if the sender knows it."""

    pressed: bool
    issued_at: float | None = None


class SetBypass(_Command, frozen=True):
    enabled: bool | None = None


class SetRecording(_Command, frozen=True):
    """Record to a file named after the current time."""

    enabled: bool | None = None


class RecordToFile(_Command, frozen=True):
    path: str


class SelectVoice(_Command, frozen=True):
    voice: str


class StepVoice(_Command, frozen=True):
    """Select the next or the previous named voice that can run live."""

    direction: Literal[-1, 1]


class PrefetchVoice(_Command, frozen=True):
    voice: str


class SelectPreset(_Command, frozen=True):
    """None returns to the voice's own parameters."""

    name: str | None


class SavePreset(_Command, frozen=True):
    """Save the voice and its current parameters."""

    name: str
    overwrite: bool = False


class SetParameter(_Command, frozen=True):
    name: str
    value: bool | float | str | None


class StepParameter(_Command, frozen=True):
    """Move a numeric parameter by one step, or invert a boolean one."""

    name: str
    direction: Literal[-1, 1] = 1


class ResetParameters(_Command, frozen=True):
    pass


class RelearnPitch(_Command, frozen=True):
    pass


class SetDevices(_Command, frozen=True):
    changes: dict[str, Any]


Command = (
    GetStatus
    | Start
    | Stop
    | SetMute
    | PushToTalk
    | SetBypass
    | SetRecording
    | RecordToFile
    | SelectVoice
    | StepVoice
    | PrefetchVoice
    | SelectPreset
    | SavePreset
    | SetParameter
    | StepParameter
    | ResetParameters
    | RelearnPitch
    | SetDevices
)

_WORDS_WITHOUT_VALUE: dict[str, Command] = {
    "unmute": SetMute(False),
    "next": StepVoice(1),
    "previous": StepVoice(-1),
    "reset": ResetParameters(),
    "relearn": RelearnPitch(),
    "status": GetStatus(),
    "stop": Stop(),
}
_WORDS_WITH_VALUE = ("mute", "push-to-talk", "bypass", "voice", "prepare", "preset", "save-preset", "record")


def _parse_switch(word: str, value: str | None) -> bool | None:
    return None if value in (None, "toggle") else parse_value(word, str(value), bool)


def _parse_parameter(name: str, value: str | None) -> Command:
    if ConversionParameters.get_setting_info(name).constraints.kind == "boolean":
        enabled = _parse_switch(name, value)
        return StepParameter(name) if enabled is None else SetParameter(name, enabled)
    if value is None:
        choices = ConversionParameters.get_setting_info(name).constraints.choices
        raise RtvcError(
            f"'{name}' has no value. Give {f'one of {", ".join(choices)}' if choices else 'one, or up or down'}."
        )
    if value in ("up", "down"):
        return StepParameter(name, 1 if value == "up" else -1)
    return SetParameter(name, ConversionParameters.parse_setting(name, value))


def parse_command(word: str, value: str | None = None, issued_at: float | None = None) -> Command:
    """Return the command for `rtvc ctl WORD [VALUE]`. Raises RtvcError for an unknown word or an invalid value."""
    parameter_words = {name.replace("_", "-"): name for name in ConversionParameters.describe_settings()}
    match word := word.replace("_", "-"):
        case "mute":
            return SetMute(_parse_switch(word, value))
        case "bypass":
            return SetBypass(_parse_switch(word, value))
        case "push-to-talk":
            if (pressed := _parse_switch(word, value)) is None:
                raise RtvcError(f"'{word}' has no value. Give on when the key is pressed, and off when it is released.")
            return PushToTalk(pressed, issued_at)
        case "record" if value and value not in ("on", "off", "toggle"):
            return RecordToFile(value)
        case "record":
            return SetRecording(_parse_switch(word, value or None))
        case "voice" | "prepare":
            if not value:
                raise RtvcError(f"'{word}' has no value. Give a voice's name or file.")
            return SelectVoice(value) if word == "voice" else PrefetchVoice(value)
        case "preset" | "save-preset":
            if not value:
                raise RtvcError(f"'{word}' has no value. Give a preset's name.")
            return SelectPreset(None if value == NO_PRESET else value) if word == "preset" else SavePreset(value)
        case _ if word in parameter_words:
            return _parse_parameter(parameter_words[word], value)
        case _ if word in _WORDS_WITHOUT_VALUE:
            return _WORDS_WITHOUT_VALUE[word]
    words = ", ".join([*_WORDS_WITH_VALUE, *parameter_words, *_WORDS_WITHOUT_VALUE])
    raise RtvcError(f"'{word:.60}' is not a control. Use one of: {words}.")
