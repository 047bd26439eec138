"""The takes recorded for a voice, under takes/NAME in the data directory.

    read/        takes of the prompts, for an any-speaker voice
    repeated/    takes of the target's sentences, for a paired voice
    target/      the target's sentences, with the same stems as their takes
    replaced/    takes of target sentences that were replaced; training never reads them
    trained      an empty file, whose modification time is when the takes last trained the saved voice

Takes with no saved voice and no `trained` marker are a draft: an unfinished voice.
"""

import filecmp
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rtvc.core.name_matching import fold_name, match_name
from rtvc.core.paths import get_data_directory, get_takes_directory
from rtvc.core.safe_write import find_unused_path
from rtvc.voice.library import list_named_voices


def _list_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("[!.]*"))


class TakeStore:
    """`name` must be a valid voice name. Methods raise OSError if the data directory is unwritable."""

    def __init__(self, name: str) -> None:
        self.name, self.directory = name, get_takes_directory(name)
        self.target_directory = self.directory / "target"
        self._trained_marker = self.directory / "trained"

    def get_take_directory(self, *, paired: bool) -> Path:
        return self.directory / ("repeated" if paired else "read")

    def list_takes(self, *, paired: bool) -> list[Path]:
        return _list_files(self.get_take_directory(paired=paired))

    def count_takes(self) -> int:
        return len(self.list_takes(paired=False)) + len(self.list_takes(paired=True))

    def has_targets(self) -> bool:
        return bool(_list_files(self.target_directory))

    def has_trained(self) -> bool:
        return self._trained_marker.exists()

    def get_trained_time_ns(self, voice_path: Path) -> int:
        """Return the time before which every take is part of the voice at `voice_path`."""
        return (self._trained_marker if self.has_trained() else voice_path).stat().st_mtime_ns

    def mark_trained(self, time_ns: int) -> None:
        if self.directory.exists():
            self._trained_marker.touch()
            os.utime(self._trained_marker, ns=(time_ns, time_ns))

    def _move_to_replaced(self, paths: Iterable[Path]) -> None:
        archive_directory = find_unused_path(self.directory / "replaced" / "set")
        for path in paths:
            destination = archive_directory / path.relative_to(self.directory)
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)

    def retire_orphaned_takes(self) -> None:
        """Move the takes of a voice whose file was deleted outside rtvc to takes/.orphaned."""
        if self.has_trained() and not match_name(self.name, list_named_voices()):
            (archive_directory := self.directory.parent / ".orphaned").mkdir(exist_ok=True)
            self.directory.rename(find_unused_path(archive_directory / self.name))

    def replace_targets(self, sources: Sequence[Path]) -> None:
        """Make copies of `sources` the only target sentences. A take stays only if its sentence is unchanged."""
        sources_by_stem: dict[str, tuple[str, Path]] = {}
        for source in sources:
            stem = source.stem
            while fold_name(stem) in sources_by_stem:
                stem = f"{stem} ({source.parent.name})"
            sources_by_stem[fold_name(stem)] = stem + source.suffix, source
        old_targets, unchanged_stems = _list_files(self.target_directory), set()
        for target in old_targets:
            entry = sources_by_stem.get(fold_name(target.stem))
            if entry and filecmp.cmp(target, entry[1], shallow=False):
                unchanged_stems.add(fold_name(target.stem))
        old_takes = self.list_takes(paired=True)
        # `rtvc record` stores no target sentences, so its takes can be matched only by stem.
        kept_stems = unchanged_stems if old_targets else sources_by_stem.keys()
        stale_stems = {fold_name(take.stem) for take in old_takes}.difference(kept_stems)
        self._move_to_replaced(path for path in old_takes + old_targets if fold_name(path.stem) in stale_stems)
        self.target_directory.mkdir(parents=True, exist_ok=True)
        for target in _list_files(self.target_directory):
            if fold_name(target.stem) not in unchanged_stems:
                target.unlink()  # a copy of the user's file, with no take
        for stem, (file_name, source) in sources_by_stem.items():
            if stem not in unchanged_stems:
                shutil.copyfile(source, self.target_directory / file_name)

    def delete(self) -> None:
        shutil.rmtree(self.directory)


def list_drafts() -> dict[str, TakeStore]:
    """Return the unfinished voices that have a take or a target sentence, by name."""
    voice_names = list_named_voices()
    stores = (TakeStore(path.name) for path in _list_files(get_data_directory() / "takes"))
    return {
        store.name: store
        for store in stores
        if not match_name(store.name, voice_names)
        and not store.has_trained()
        and (store.count_takes() or store.has_targets())
    }
