"""A real-time voice changer for an ordinary CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from rtvc.core.errors import RtvcError as RtvcError
from rtvc.core.version import VERSION

if TYPE_CHECKING:
    from rtvc.conversion.batch import convert_files as convert_files
    from rtvc.conversion.converter import Converter as Converter
    from rtvc.conversion.converter import convert as convert
    from rtvc.conversion.file_converter import convert_stream as convert_stream
    from rtvc.evaluation.comparison import evaluate as evaluate
    from rtvc.evaluation.tracing import trace_conversion as trace_conversion
    from rtvc.training.trainer import train_voice as train_voice
    from rtvc.voice.blend import blend_voices as blend_voices
    from rtvc.voice.library import describe_voice as describe_voice
    from rtvc.voice.library import list_named_voices as list_named_voices
    from rtvc.voice.management import delete_voice as delete_voice
    from rtvc.voice.management import rename_voice as rename_voice
    from rtvc.voice.model import Voice as Voice
    from rtvc.voice.model import load_voice as load_voice
    from rtvc.voice.presets import delete_preset as delete_preset
    from rtvc.voice.presets import list_presets as list_presets
    from rtvc.voice.presets import load_preset as load_preset
    from rtvc.voice.presets import save_preset as save_preset

__version__ = VERSION
_DEFINING_MODULES = {
    "Converter": "conversion.converter",
    "Voice": "voice.model",
    "blend_voices": "voice.blend",
    "convert": "conversion.converter",
    "convert_files": "conversion.batch",
    "convert_stream": "conversion.file_converter",
    "delete_preset": "voice.presets",
    "delete_voice": "voice.management",
    "describe_voice": "voice.library",
    "evaluate": "evaluation.comparison",
    "list_named_voices": "voice.library",
    "list_presets": "voice.presets",
    "load_preset": "voice.presets",
    "load_voice": "voice.model",
    "rename_voice": "voice.management",
    "save_preset": "voice.presets",
    "trace_conversion": "evaluation.tracing",
    "train_voice": "training.trainer",
}
if not TYPE_CHECKING:
    __all__ = ["RtvcError", *_DEFINING_MODULES]


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which convert nothing do not wait for numba."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'rtvc' has no attribute '{name}'")
    return getattr(importlib.import_module(f"rtvc.{_DEFINING_MODULES[name]}"), name)
