import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc import convert_files
from rtvc.core.progress import ProgressReporter
from rtvc.dsp.resampling import resample
from tests.support.media import decode_samples, encode_samples, probe_media, snapshot_files, write_wav
from tests.support.signals import RATE, measure_level_dbfs


@pytest.fixture(scope="module")
def clip(sample):
    return sample[: 2 * RATE]


@pytest.fixture
def create_clips(clip):
    def create(*names):
        for name in names:
            write_wav(Path(name), clip[: RATE // 2], RATE, "PCM_16")

    return create


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in snapshot_files(Path(directory)))


def get_statuses(results):
    return [result.status for result in results]


@pytest.mark.parametrize("sample_rate", [16_000, 44_100])
def test_a_file_converts_like_its_samples(voice, clip, sample_rate):
    samples = resample(clip, from_rate=RATE, to_rate=sample_rate)
    convert_files(voice, write_wav(Path("a.wav"), samples, sample_rate), "b.wav", pitch=2)
    actual, actual_rate = soundfile.read("b.wav")
    assert actual_rate == sample_rate
    np.testing.assert_allclose(actual, rtvc.convert(voice, samples, sample_rate, pitch=2), atol=1e-4)


@pytest.mark.parametrize("gate", [True, False])
def test_silence_converts_to_silence(voice, gate):
    convert_files(voice, write_wav(Path("a.wav"), np.zeros(RATE), RATE), "b.wav", gate=gate)
    np.testing.assert_allclose(soundfile.read("b.wav")[0], np.zeros(RATE), atol=1e-4)


def test_memory_does_not_grow_with_the_file(voice, sample):
    convert_files(voice, write_wav(Path("short.wav"), sample[:RATE], 48_000), "out.flac")  # loads the kernels
    peak_bytes = []
    for repeat_count in (1, 5):
        write_wav(Path("long.wav"), np.tile(resample(sample, from_rate=RATE, to_rate=48_000), repeat_count), 48_000)
        tracemalloc.start()
        convert_files(voice, "long.wav", "out.flac")
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] < peak_bytes[0] + 2e6  # the added samples alone are 5 MB


@pytest.mark.parametrize(
    ("names", "inputs", "options", "expected"),
    [
        (["t/a/1.wav", "t/b/1.wav", "t/2.flac"], ["t"], {}, ["2.wav", "a/1.wav", "b/1.wav"]),
        (["a/1.wav", "b/2.wav"], ["a", "b/2.wav"], {}, ["1.wav", "2.wav"]),
        (["a/1.wav", "b/1.wav"], ["a", "b"], {}, ["a/1.wav", "b/1.wav"]),
        (["t/1.wav", "t/1.flac"], ["t"], {}, ["1.flac.wav", "1.wav"]),
        (["t/1.wav", "t/1.flac", "t/v1.2.aiff"], ["t"], {"format": "same"}, ["1.flac", "1.wav", "v1.2.wav"]),
        (["t/1.wav"], ["t", "t/1.wav"], {"format": "opus"}, ["1.opus"]),
    ],
    ids=["tree", "flat", "same names", "same stems", "same format", "named twice"],
)
def test_output_names(voice, create_clips, names, inputs, options, expected):
    create_clips(*names)
    convert_files(voice, inputs, "out", **options)
    assert list_files("out") == expected


def test_an_interrupted_batch_resumes(voice, create_clips, monkeypatch):
    class InterruptingReporter(ProgressReporter):
        def report_progress(self, fraction):
            if fraction > 0.6:
                raise KeyboardInterrupt

    monkeypatch.setattr("os.process_cpu_count", lambda: 1)
    create_clips("in/1.wav", "in/2.wav", "in/3.wav", "in/4.wav")
    with pytest.raises(KeyboardInterrupt):
        convert_files(voice, "in", "out", report=InterruptingReporter())
    assert list_files("out") == ["1.wav", "2.wav"]
    assert get_statuses(convert_files(voice, "in", "out")) == ["up-to-date"] * 2 + ["converted"] * 2


def test_a_changed_input_setting_or_voice_is_converted_again(voice, create_clips, clip):
    create_clips("a.wav")
    statuses = []
    for arguments in [{}, {}, {"overwrite": True}, {"pitch": 1}, {}, {"voice": "john"}, {"voice": "john"}]:
        statuses += get_statuses(convert_files(**{"voice": voice, "inputs": "a.wav", "output": "b.wav"} | arguments))
    write_wav(Path("a.wav"), clip, RATE)
    statuses += get_statuses(convert_files("john", "a.wav", "b.wav"))
    assert [index for index, status in enumerate(statuses) if status == "up-to-date"] == [1, 6]


@pytest.mark.parametrize("output", ["lines/conv", "lines"])
def test_outputs_do_not_become_inputs(voice, create_clips, output):
    create_clips("lines/1.flac")
    convert_files(voice, "lines", output)
    expected = list_files("lines")
    assert get_statuses(convert_files(voice, "lines", output, pitch=1)) == ["converted"]
    assert list_files("lines") == expected


def test_a_recording_inside_the_output_directory_is_reported(voice, create_clips):
    create_clips("lines/1.wav", "lines/conv/mine.wav")
    with pytest.warns(UserWarning, match="mine.wav is inside the output directory"):
        convert_files(voice, "lines", "lines/conv")


def test_an_edited_output_is_protected(voice, create_clips):
    create_clips("a.wav")
    convert_files(voice, "a.wav", "first/a.wav")
    shutil.move("first", "out")
    convert_files(voice, "a.wav", "out", pitch=1)  # moving it did not make it the user's
    with soundfile.SoundFile("out/a.wav", "r+") as file:
        file.seek(4000)
        file.write([0.5])
    with pytest.raises(rtvc.RtvcError, match="a.wav exists.*overwrite=True"):
        convert_files(voice, "a.wav", "out", pitch=2)
    assert get_statuses(convert_files(voice, "a.wav", "out", pitch=2, overwrite=True)) == ["converted"]


def test_conversion_needs_no_writable_data_directory(voice, create_clips, monkeypatch):
    create_clips("a.wav")
    monkeypatch.setenv("RTVC_HOME", "a.wav/home")
    assert get_statuses(convert_files(voice, "a.wav", "b.wav")) == ["converted"]


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        ("b.wav", {"format": "wav24", "sample_rate": 48_000}, {"codec_name": "pcm_s24le", "sample_rate": "48000"}),
        ("b.mp3", {"bitrate": 48}, {"codec_name": "mp3", "bit_rate": "48000"}),
        ("b.m4a", {"sample_rate": 44_100}, {"codec_name": "aac", "sample_rate": "44100"}),
        ("b.ogg", {}, {"codec_name": "vorbis"}),
        ("b.opus", {}, {"codec_name": "opus"}),
        ("b.flac", {}, {"codec_name": "flac", "sample_rate": "16000"}),
        ("b.mp4", {}, {"codec_name": "aac"}),
    ],
)
def test_formats_keep_the_duration_and_the_tags(voice, clip, output, options, expected):
    tags = "-metadata", "title=Été 1", "-metadata", "artist=Ada", "-metadata", "location=+48.85+002.29/"
    encode_samples("a.ogg", clip, RATE, *tags)
    convert_files(voice, "a.ogg", output, **options)
    info = probe_media(output)
    (stream,) = info["streams"]
    actual_tags = {key.lower(): text for key, text in (info["format"].get("tags", {}) | stream.get("tags", {})).items()}
    assert stream.items() >= expected.items()
    assert actual_tags.items() >= {"title": "Été 1", "artist": "Ada"}.items()
    assert "location" not in actual_tags
    assert len(decode_samples(output, RATE)) == pytest.approx(len(clip), abs=0.07 * RATE)


def test_tags_can_be_omitted(voice, clip):
    encode_samples("a.flac", clip[:8000], RATE, "-metadata", "artist=Ada")
    convert_files(voice, "a.flac", "b.flac", tags=False)
    assert b"Ada" not in Path("b.flac").read_bytes()[:500]


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_a_tag_that_is_not_utf8_does_not_stop_the_conversion(voice, clip, suffix):
    encode_samples("a.wav", clip[:8000], RATE, "-metadata", "title=Et_")
    Path("a.wav").write_bytes(Path("a.wav").read_bytes().replace(b"Et_", b"Et\xe9", 1))
    assert get_statuses(convert_files(voice, "a.wav", f"b.{suffix}")) == ["converted"]


def test_a_loudness_target_evens_out_files(voice, clip):
    write_wav(Path("in/loud.wav"), clip, RATE)
    write_wav(Path("in/soft.wav"), clip / 5, RATE)
    convert_files(voice, "in", "out", loudness=-23)
    levels = [measure_level_dbfs(soundfile.read(f"out/{name}.wav")[0]) for name in ("loud", "soft")]
    assert levels[0] == pytest.approx(levels[1], abs=1)
    assert levels[0] == pytest.approx(-24, abs=3)
