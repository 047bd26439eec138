"""The cache of decoded voices."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rtvc
from rtvc.core.paths import get_voices_directory
from rtvc.engine import decoded_voices
from rtvc.engine.decoded_voices import load_decoded_voice, write_decoded_voices
from rtvc.voice import cache_directory
from rtvc.voice.cache_directory import get_cache_directory, get_cache_path, select_cacheable_voices
from rtvc.voice.library import delete_saved_voice

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_directory.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")


def save_cached_voice(name, file_name="3-any-speaker.rtvc"):
    get_voices_directory().mkdir(parents=True, exist_ok=True)
    path = Path(shutil.copy(FORMATS / file_name, get_voices_directory() / f"{name}.rtvc"))
    write_decoded_voices(select_cacheable_voices([path]))
    return path


@pytest.mark.parametrize("file_name", ["1-paired.rtvc", "3-any-speaker.rtvc", "3-blend.rtvc"])
def test_a_copy_converts_like_its_voice(file_name, sample, monkeypatch):
    path = save_cached_voice("a", file_name)
    expected = rtvc.convert(path, sample[:16_000], 16_000)
    monkeypatch.delattr(decoded_voices, "load_voice")
    np.testing.assert_array_equal(rtvc.convert(load_decoded_voice(path), sample[:16_000], 16_000), expected)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:9999], lambda data: data[:999] + b"corrupt" + data[1006:]],
    ids=["empty", "truncated", "changed"],
)
def test_a_damaged_copy_is_discarded(corrupt):
    cache_path = get_cache_path(path := save_cached_voice("a"))
    cache_path.write_bytes(corrupt(cache_path.read_bytes()))
    assert load_decoded_voice(path).metadata == rtvc.load_voice(path).metadata
    assert not cache_path.exists()


def test_a_copy_follows_its_voice_being_replaced_and_deleted():
    shutil.copy(FORMATS / "1-paired.rtvc", path := save_cached_voice("a"))
    assert load_decoded_voice(path).metadata.kind == "paired"
    write_decoded_voices(select_cacheable_voices([path]))
    assert list(get_cache_directory().iterdir()) == [get_cache_path(path)]
    delete_saved_voice("a")
    assert not list(get_cache_directory().iterdir())


def test_the_cache_keeps_the_newest_copies_within_its_limit(monkeypatch):
    copy_size = get_cache_path(save_cached_voice("a")).stat().st_size
    monkeypatch.setattr(cache_directory, "MAX_CACHE_BYTES", 2 * copy_size)
    monkeypatch.setattr(cache_directory, "_MAX_EXPANSION", 1)
    expected_paths = {get_cache_path(save_cached_voice(name)) for name in "bc"}
    assert set(get_cache_directory().iterdir()) == expected_paths


def test_a_damaged_voice_does_not_stop_the_others_from_being_cached():
    Path("damaged.rtvc").write_bytes(b"PK")
    write_decoded_voices(select_cacheable_voices([Path("damaged.rtvc"), path := FORMATS / "1-paired.rtvc"]))
    assert list(get_cache_directory().iterdir()) == [get_cache_path(path)]
