"""The voice format: released files load unchanged, and invalid ones give one error line."""

import dataclasses
import io
import json
import operator
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtvc
from rtvc.core.paths import MODELS_DIRECTORY, get_voices_directory
from rtvc.voice.metadata import TrainingRecord, read_metadata
from tests.support.signals import RATE

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
RELEASED_PATHS = sorted(FORMATS_DIRECTORY.glob("*.rtvc"))  # never regenerated: they stand for users' saved voices
VALID_PATH = FORMATS_DIRECTORY / "2-paired.rtvc"  # it has the most keys
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
# Stored keys whose runtime attribute has another name. This table is independent of rtvc.voice.schema.
ATTRIBUTE_NAMES = {
    "summary": "metadata", "spread": "standard_deviation", "front": "front_end", "hop": "hop_length",
    "fall": "decay_length", "sounds": "centroids", "usual": "mean_log_bands", "shapes": "basis",
    "priors": "prior_seconds", "inheritance": "warm_start_weight", "steps": "delta_codes",
    "noise": "aperiodicity_codes", "source_steps": "source_delta_codes", "reduce": "down_projection",
    "expand": "up_projection", "hint": "content_regression", "pull": "envelope_correction",
    "next_pull": "next_frame_correction",
}  # fmt: skip


def read_members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


MEMBERS = read_members(VALID_PATH)


def iterate_nodes(node, keys=()):
    """Yield (keys, value) for every node below the root of a JSON tree."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*keys, key), child
        yield from iterate_nodes(child, (*keys, key))


HEADER_KEYS = [keys for keys, _ in iterate_nodes(json.loads(MEMBERS["header.json"]))]


def get_runtime_value(voice, keys):
    if keys[0] == "parents":
        if len(keys) < 4:
            return voice.weights[keys[1]] if keys[-1] == "weight" else None
        return get_runtime_value(voice.parents[keys[1]], keys[3:])
    if keys == ("summary", "exemplars"):
        return voice.metadata.exemplar_count
    value = voice
    for key in keys:
        is_item = isinstance(value, list | dict)
        value = value[key] if is_item else getattr(value, ATTRIBUTE_NAMES.get(key, key))
    return value


def assert_matches_file(voice, path):
    members, array_names = read_members(path), set()
    for keys, expected in iterate_nodes(json.loads(members["header.json"])["voice"]):
        actual = get_runtime_value(voice, keys)
        if isinstance(expected, str) and expected in members and keys != ("summary", "about"):
            array_names.add(expected)
            np.testing.assert_array_equal(actual, np.load(io.BytesIO(members[expected])), strict=True)
        elif not isinstance(expected, dict | list):
            assert actual == expected, keys
    assert array_names == members.keys() - {"header.json"}


def write_members(changes):
    with zipfile.ZipFile("bad.rtvc", "w") as file:
        for name, content in (MEMBERS | changes).items():
            file.writestr(name, content)


def write_with_header_change(keys, operation, *arguments):
    parent = header = json.loads(MEMBERS["header.json"])
    for key in keys[:-1]:
        parent = parent[key]
    operation(parent, keys[-1], *arguments)
    write_members({"header.json": json.dumps(header)})


def get_load_error():
    with pytest.raises(rtvc.RtvcError, match="bad.rtvc") as caught:
        rtvc.load_voice("bad.rtvc")
    assert str(caught.value).isprintable()
    return str(caught.value)


@pytest.fixture(scope="module")
def small_voice():
    return rtvc.load_voice(VALID_PATH)


@pytest.mark.parametrize("path", RELEASED_PATHS, ids=lambda path: path.stem)
def test_every_stored_value_loads_and_saves_unchanged(path):
    voice = rtvc.load_voice(path)
    assert_matches_file(voice, path)
    assert_matches_file(voice, voice.save("saved.rtvc"))
    assert read_members("saved.rtvc").keys() == read_members(path).keys()


def test_format_1_gets_null_for_later_keys():
    voice = rtvc.load_voice(FORMATS_DIRECTORY / "1-any-speaker.rtvc")
    later_values = voice.next_residual, voice.content_regression, voice.features.encoder.centroids, voice.fingerprints
    assert later_values == (None,) * 4


def test_saved_voice_converts_identically(small_voice, sample):
    actual = rtvc.convert(small_voice.save("a.rtvc"), sample[:RATE], RATE)
    np.testing.assert_array_equal(actual, rtvc.convert(small_voice, sample[:RATE], RATE))


@settings(SEEDED, max_examples=15)
@given(
    about=st.text(st.characters(), max_size=40) | st.just("caf\udce9"),
    options=st.dictionaries(st.text(max_size=5), st.none() | st.booleans() | st.integers(0, 2**32) | st.floats(0, 1)),
    fingerprints=st.lists(st.integers(0, 2**16 - 1)),
)
def test_metadata_round_trips(small_voice, about, options, fingerprints):
    metadata = dataclasses.replace(
        small_voice.metadata, about=about, training=TrainingRecord("1.0", options, 3, [9.5, 2.0])
    )
    dataclasses.replace(small_voice, metadata=metadata, fingerprints=np.array(fingerprints, np.uint16)).save("a.rtvc")
    loaded = rtvc.load_voice("a.rtvc")
    assert loaded.metadata == metadata
    assert loaded.fingerprints.tolist() == fingerprints


def test_docs_list_every_stored_key():
    text = (Path(__file__).parents[2] / "docs/format.md").read_text("utf-8")
    headers = [read_members(rtvc.load_voice(path).save("a.rtvc"))["header.json"] for path in RELEASED_PATHS]
    keys = {
        keys[-1] for header in headers for keys, _ in iterate_nodes(json.loads(header)) if "options" not in keys[:-1]
    }
    assert {key for key in keys if isinstance(key, str) and f"`{key}`" not in text} == set()


def test_reading_metadata_does_not_load_llvm():
    program = "import sys; from rtvc.voice.metadata import read_metadata as r; r(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program, VALID_PATH], capture_output=True, check=True).stdout
    assert b"llvmlite" not in modules.split()


def test_metadata_has_the_solver_and_context():
    metadata = read_metadata(VALID_PATH)
    assert (metadata.kind, metadata.solver_kind, metadata.context) == ("paired", "pruned", 3)


@pytest.mark.parametrize("path", sorted(MODELS_DIRECTORY.glob("*.rtvc")), ids=lambda path: path.stem)
def test_bundled_voices_are_small_and_credited(path):
    assert path.stat().st_size <= 8e6
    assert "public domain" in read_metadata(path).about


def test_only_voices_that_training_would_improve_are_outdated():
    paths = [*RELEASED_PATHS, *MODELS_DIRECTORY.glob("*.rtvc")]
    assert [path.stem for path in paths if read_metadata(path).is_outdated] == ["1-any-speaker", "1-paired", "2-paired"]


def test_no_missing_key_takes_a_default():
    for keys in HEADER_KEYS:
        if isinstance(keys[-1], str) and not any(isinstance(key, int) and key > 0 for key in keys):
            write_with_header_change(keys, operator.delitem)
            assert "damaged" in get_load_error(), keys


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("voice", "context"), 10**9),
        (("voice", "context"), "2"),
        (("voice", "compression"), float("nan")),
        (("voice", "summary", "speech_seconds"), float("nan")),
        (("voice", "features"), None),
        (("voice", "solver", "candidates"), 0),
        (("voice", "summary", "sample_rate"), 48_000),
        (("voice", "hint", "encoder", "front", "fft_size"), 10**6),
        (("voice", "hint", "encoder", "layers", 0, "kind"), "exec"),
        (("voice", "hint", "next_pull", "reduce"), "voice/residual/reduce.npy"),
        (("voice", "exemplars", "source"), "\x1b[2J\x9b\u202e"),
        (("voice", "\x1b]0;title\x07"), 1),
        (("version",), "\x1b[2J"),
        (("format",), "something else"),
    ],
    ids=ascii,
)
def test_invalid_header_value_is_refused(keys, value):
    write_with_header_change(keys, operator.setitem, value)
    assert "damaged" in get_load_error()


JSON_VALUES = st.sampled_from([None, True, [], {}, "", *MEMBERS]) | st.integers() | st.integers(-1, 70) | st.floats()


@SEEDED
@given(keys=st.sampled_from(HEADER_KEYS), value=JSON_VALUES)
def test_any_header_value_is_refused_or_converts_to_bounded_output(sample, keys, value):
    write_with_header_change(keys, operator.setitem, value)
    try:
        voice = rtvc.load_voice("bad.rtvc")
    except rtvc.RtvcError:
        return
    assert np.abs(rtvc.convert(voice, sample[: RATE // 4], RATE, solver="cpu")).max() <= 1


@SEEDED
@given(length=st.integers(0, VALID_PATH.stat().st_size - 1))
def test_truncated_file_is_refused(length):
    Path("bad.rtvc").write_bytes(VALID_PATH.read_bytes()[:length])
    assert "damaged" in get_load_error()


@SEEDED
@given(index=st.integers(-6000, VALID_PATH.stat().st_size - 1), bit=st.integers(0, 7))
def test_flipped_bit_is_refused_or_changes_nothing(index, bit):
    content = bytearray(VALID_PATH.read_bytes())
    content[index] ^= 1 << bit
    Path("bad.rtvc").write_bytes(content)
    try:
        voice = rtvc.load_voice("bad.rtvc")
    except rtvc.RtvcError:
        return
    assert_matches_file(voice, VALID_PATH)


@pytest.mark.parametrize("bit", [0, 5])
def test_flipped_bit_in_an_array_header_is_refused(bit):
    """The member's checksum is valid here, so only the header's parser can notice."""
    name = "voice/features/mel/channel/usual.npy"
    for index in range(MEMBERS[name].index(b"}") + 1):
        content = bytearray(MEMBERS[name])
        content[index] ^= 1 << bit
        write_members({name: bytes(content)})
        assert "damaged" in get_load_error(), index


@pytest.mark.parametrize(
    "corrupt",
    [lambda a: a[:-1], lambda a: a[..., None], lambda a: a.astype(object), lambda a: a * np.float32("nan")],
    ids=["short", "extra axis", "pickle", "nan"],
)
def test_every_array_is_validated(corrupt):
    for name in MEMBERS.keys() - {"header.json"}:
        array = np.load(io.BytesIO(MEMBERS[name]))
        if not (name.endswith("sounds.npy") and len(corrupt(array)) < len(array)):  # any centroid count is valid
            np.save(buffer := io.BytesIO(), corrupt(array))
            write_members({name: buffer.getvalue()})
            assert "damaged" in get_load_error(), name


def test_newer_format_asks_for_an_upgrade():
    write_with_header_change(("version",), operator.setitem, 99)
    assert "Upgrade rtvc" in get_load_error()


def test_zip_bomb_is_refused_without_unpacking():
    with zipfile.ZipFile("bad.rtvc", "w") as file:
        file.writestr("header.json", MEMBERS["header.json"])
        file.writestr("voice/exemplars/source.npy", b"")
        file.getinfo("voice/exemplars/source.npy").file_size = 2**33
    assert "2 GiB" in get_load_error()


def test_shape_larger_than_its_data_is_refused():
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f2", "fortran_order": False, "shape": (10**9, 128)})
    write_members({"voice/exemplars/source.npy": buffer.getvalue()})
    assert "damaged" in get_load_error()


def test_failed_save_keeps_the_old_file(small_voice, monkeypatch, tmp_path):
    def raise_disk_full(*arguments, **options):
        raise OSError(28, "No space left on device")

    Path("a.rtvc").write_text("old content")
    monkeypatch.setattr(np.lib.format, "write_array", raise_disk_full)
    with pytest.raises(rtvc.RtvcError, match="a.rtvc: No space left"):
        small_voice.save("a.rtvc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old content"]


@pytest.mark.parametrize("name", ["ada", "ada-v1.2"])
def test_save_with_a_bare_name_makes_a_saved_voice(small_voice, name):
    assert small_voice.save(name) == get_voices_directory() / f"{name}.rtvc"
    assert rtvc.load_voice(name).metadata == small_voice.metadata
    with pytest.raises(rtvc.RtvcError, match="overwrite=True"):
        small_voice.save(name)
    small_voice.save(name, overwrite=True)


@pytest.mark.parametrize("path", [Path("ada"), "./ada", "ada.rtvc"], ids=repr)
def test_save_with_a_path_writes_a_file_with_the_suffix(small_voice, path):
    assert small_voice.save(path) == Path("ada.rtvc")
    assert Path("ada.rtvc").is_file()


def test_repr_is_one_short_line(small_voice):
    expected = "<Voice kind='paired' method='rtvc' sample_rate=16000 exemplar_count=500 speech_seconds=20>"
    assert repr(small_voice) == expected
