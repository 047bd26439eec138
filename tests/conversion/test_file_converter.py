import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc import convert_stream
from tests.support.media import decode_samples, encode_samples, run_ffmpeg, write_wav
from tests.support.signals import RATE, measure_envelope_delay


class PipeReader(io.RawIOBase):
    """Delivers at most 20 ms of 16-bit audio for each read."""

    def __init__(self, content):
        self.buffer = io.BytesIO(content)

    def read(self, size):
        return self.buffer.read(min(size, RATE // 25))


class PipeWriter(io.RawIOBase):
    """Records how much input had been read at each write."""

    def __init__(self, source):
        self.source, self.content, self.positions = source, b"", []

    def write(self, data):
        self.content += bytes(data)
        self.positions.append((len(self.content), self.source.buffer.tell()))


@pytest.fixture(scope="module")
def clip(sample):
    return np.round(sample[: 3 * RATE] * 2**15).astype(np.float32) / 2**15


@pytest.fixture(scope="module")
def expected(voice, clip):
    return rtvc.convert(voice, clip, RATE)


@pytest.mark.parametrize("options", [{}, {"raw_format": "s16le", "raw_rate": RATE}], ids=["wav", "raw"])
def test_output_follows_input_closely(voice, clip, expected, options):
    source = PipeReader(
        run_ffmpeg("-i", write_wav(Path("a.wav"), clip, RATE), "-f", "s16le" if options else "wav", "-")
    )
    output = PipeWriter(source)
    convert_stream(voice, source, output, format="s16le", **options)
    np.testing.assert_allclose(np.frombuffer(output.content, "<i2") / 2**15, expected, atol=2e-4)
    assert max(read_count - written_count for written_count, read_count in output.positions) / 2 / RATE < 0.3


@pytest.mark.parametrize("format_name", ["wav", "wav24", "flac", "mp3", "opus"])
def test_streamed_formats_decode(voice, clip, expected, format_name):
    source = PipeReader(np.stack([0 * clip, clip], axis=1).tobytes())
    output = PipeWriter(source)
    convert_stream(voice, source, output, raw_format="f32le", raw_rate=RATE, raw_channels=2, format=format_name)
    Path("out.bin").write_bytes(output.content)
    actual = decode_samples("out.bin", RATE)
    assert len(actual) == pytest.approx(len(expected), abs=0.16 * RATE)
    assert abs(measure_envelope_delay(expected, actual[: len(expected)], RATE)[0]) < (
        110 if format_name == "mp3" else 8
    )


def test_an_open_file_may_need_seeking(voice, clip):
    encode_samples("a.m4a", np.tile(clip, 2), RATE, "-ar", 48_000, "-b:a", "256k")  # its index is at the end
    with open("a.m4a", "rb") as file:
        convert_stream(voice, file, "b.wav")
    assert soundfile.info("b.wav").duration == pytest.approx(6, abs=0.05)


def test_a_seekable_stream_gets_a_complete_header(voice, clip):
    output = io.BytesIO()
    convert_stream(voice, write_wav(Path("a.wav"), clip, RATE), output)
    assert int.from_bytes(output.getvalue()[4:8], "little") == len(output.getvalue()) - 8
    assert soundfile.info(io.BytesIO(output.getvalue())).frames == len(clip)


@pytest.mark.parametrize(
    ("content", "output", "options", "message"),
    [
        (b"", "b.wav", {}, "the input stream is empty"),
        (bytes(99_999), "b.wav", {}, "cannot read the input stream"),
        (bytes(100), "b.wav", {"raw_format": "s16le"}, "both 'raw_format' and 'raw_rate'"),
        (b"", "directory", {}, "cannot write directory"),
        (b"", io.BytesIO(), {"format": "mp4"}, "cannot be written to a stream"),
        (b"", 3, {}, "'output' is 3, but must be a path"),
    ],
    ids=range(6),
)
def test_bad_streams_are_refused(voice, tmp_path, content, output, options, message):
    with pytest.raises(rtvc.RtvcError, match=message):
        convert_stream(voice, io.BytesIO(content), output, **options)
    assert not list(tmp_path.iterdir())
