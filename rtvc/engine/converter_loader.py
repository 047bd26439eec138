"""Builds converters that are ready for the worker, from a cache of recently used voices."""

import functools
from pathlib import Path

from rtvc.conversion.converter import Converter
from rtvc.core.errors import RtvcError
from rtvc.engine.decoded_voices import load_decoded_voice
from rtvc.settings.schema import Settings
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend import load_blend
from rtvc.voice.blend_syntax import MAX_PARENT_COUNT, list_voice_names, parse_blend
from rtvc.voice.cache_directory import get_cache_path
from rtvc.voice.library import find_voice
from rtvc.voice.model import Voice

_CACHED_VOICE_COUNT = MAX_PARENT_COUNT


@functools.lru_cache(maxsize=_CACHED_VOICE_COUNT)
def _load_voice_version(path: Path, modified_ns: int) -> Voice:
    return load_decoded_voice(path)


def load_cached_voice(name: str) -> Voice:
    if parse_blend(name):
        return load_blend(name, load_cached_voice)
    path = find_voice(name)
    return _load_voice_version(path, path.stat().st_mtime_ns)


def has_decoded_copies(name: str) -> bool:
    try:
        return all(get_cache_path(find_voice(part)).exists() for part in list_voice_names(name))
    except RtvcError, OSError:  # loading the voice reports it
        return False


def load_converter(settings: Settings, sample_rate: int, f0_statistics: LogF0Statistics | None = None) -> Converter:
    """Return a converter whose kernels are loaded and whose voice is in memory."""
    converter = Converter(
        load_cached_voice(settings.voice), sample_rate, solver=settings.solver, latency=settings.latency
    )
    if not converter.solver_factory.is_real_time:
        raise RtvcError(f"the voice '{settings.voice}' solves slower than real time. Use it with rtvc convert.")
    converter.set_f0_statistics(converter.voice.metadata.pitch)
    converter.get_f0_statistics()  # loads its kernels
    converter.warm_up()
    if f0_statistics:
        converter.set_initial_f0_statistics(f0_statistics)
    return converter
