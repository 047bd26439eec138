"""The voices that clients may use, each loaded once however many requests use it."""

import collections
import threading
import weakref
from pathlib import Path

from rtvc.conversion.converter import Converter
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import match_name
from rtvc.engine.decoded_voices import load_decoded_voice, write_decoded_voices
from rtvc.server.options import ServerOptions
from rtvc.voice.blend import blend_voices
from rtvc.voice.blend_syntax import format_blend, list_voice_names, map_voice_names, parse_blend
from rtvc.voice.cache_directory import select_cacheable_voices
from rtvc.voice.library import find_voice, list_named_voices
from rtvc.voice.model import Voice

_MAX_IDLE_VOICES = 4


def load_shared_voice(path: Path) -> Voice:
    """Map the voice's decoded copy, so that the server's processes share its memory."""
    write_decoded_voices(select_cacheable_voices([path]))
    return load_decoded_voice(path)


class VoiceCache:
    """Thread-safe. Clients choose by name, never by path, so they cannot make the server open other files."""

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._default_paths = {path.stem: path for path in map(find_voice, list_voice_names(options.voice))}
        self.default_name = map_voice_names(options.voice, lambda name: find_voice(name).stem)
        self._create_empty_cache()

    def __getstate__(self) -> tuple[ServerOptions, dict[str, Path], str]:
        """A worker process gets the same defaults, without the loaded voices."""
        return self._options, self._default_paths, self.default_name

    def __setstate__(self, state: tuple[ServerOptions, dict[str, Path], str]) -> None:
        self._options, self._default_paths, self.default_name = state
        self._create_empty_cache()

    def _create_empty_cache(self) -> None:
        self._factories = weakref.WeakValueDictionary[tuple[Path, int], SolverFactory]()
        self._recent_factories: dict[Path, SolverFactory] = {}  # keeps them alive between requests
        self._load_locks = collections.defaultdict[Path, threading.Lock](threading.Lock)
        self._lock = threading.Lock()

    def list_voices(self) -> dict[str, Path]:
        return list_named_voices() | self._default_paths

    def list_solver_errors(self) -> list[str]:
        with self._lock:
            return sorted({factory.error_message for factory in self._factories.values()} - {""})

    def load_factory(self, name: str) -> tuple[str, SolverFactory]:
        """Return a voice's stored name and its solver factory. A blend shares its parents' factories."""
        if not (parts := parse_blend(name, allow_files=False)):
            return self._load_single_factory(name)
        weights = [weight for _, weight in parts]
        names, factories = zip(*(self._load_single_factory(parent) for parent, _ in parts), strict=True)
        voice = blend_voices(zip((factory.voice for factory in factories), weights, strict=True))
        parent_factories = [parent for factory in factories for parent in factory.parent_factories or [factory]]
        factory = SolverFactory(voice, self._options.solver, parent_factories=parent_factories)
        return format_blend(zip(names, weights, strict=True)), factory

    def _load_single_factory(self, name: str) -> tuple[str, SolverFactory]:
        """A file that has changed is loaded again."""
        voices = self.list_voices()
        if not (stored_name := match_name(name, voices)):
            raise RtvcError(f"there is no voice '{name:.200}'. Use one of: {', '.join(voices)}.")
        path = voices[stored_name]
        try:
            key = path, path.stat().st_mtime_ns
        except OSError as error:
            raise RtvcError(f"cannot read the voice '{stored_name}': {error.strerror}. Use another.") from None
        with self._lock:
            load_lock = self._load_locks[path]
        with load_lock:
            factory = self._factories.get(key) or self._create_factory(path)
            with self._lock:
                self._recent_factories.pop(path, None)
                self._factories[key] = self._recent_factories[path] = factory
                if len(self._recent_factories) > _MAX_IDLE_VOICES:
                    del self._recent_factories[next(iter(self._recent_factories))]
        return stored_name, factory

    def _create_factory(self, path: Path) -> SolverFactory:
        factory = SolverFactory(load_shared_voice(path), self._options.solver, stream_count=self._options.max_streams)
        if factory.is_real_time:
            Converter(factory.voice, solver=factory).warm_up()
        return factory
