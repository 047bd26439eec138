import contextlib
import io
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtvc.audio_io.formats import OUTPUT_FORMATS
from rtvc.audio_io.loudness_normalization import measure_loudness, normalize_loudness
from rtvc.audio_io.writer import encode_audio, write_audio
from rtvc.core.errors import RtvcError
from rtvc.dsp.resampling import resample
from tests.support.media import decode_samples, snapshot_files
from tests.support.signals import (
    RATE,
    generate_noise,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_peak_correlation,
)


@pytest.mark.parametrize(
    ("suffix", "sample_rate"),
    [
        *((suffix, 37_800) for suffix in ("wav", "flac", "ogg", "mp3", "opus", "m4a")),
        *((suffix, 192_000) for suffix in ("flac", "ogg", "mp3", "m4a")),
        ("mp3", 96_000),
        ("mp3", 8_000),
    ],
)
def test_every_rate_can_be_written(sample, suffix, sample_rate):
    expected = sample[: 2 * RATE]
    write_audio(Path(f"a.{suffix}"), [resample(expected, from_rate=RATE, to_rate=sample_rate)], sample_rate=sample_rate)
    actual = decode_samples(f"a.{suffix}", RATE)
    assert len(actual) == pytest.approx(len(expected), abs=0.03 * RATE)
    assert abs(measure_envelope_delay(expected, actual, RATE)[0]) < 0.5
    assert measure_peak_correlation(expected, actual) > 0.95
    assert measure_level_dbfs(actual) == pytest.approx(measure_level_dbfs(expected), abs=1)


@pytest.mark.parametrize("sample_rate", [22_050, 44_100])
def test_mp3_reaches_the_requested_bitrate(sample_rate):
    noise = 0.1 * generate_noise(3, sample_rate)
    for bitrate in (48, 128, 160):
        file = io.BytesIO()
        encode_audio(file, [noise], OUTPUT_FORMATS["mp3"], source_rate=sample_rate, bitrate=bitrate)
        assert 8 * file.tell() / 3000 == pytest.approx(bitrate, rel=0.04)


@contextlib.contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("missing_byte_count", [1, 9000])
@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "opus", "m4a", "mkv"])
def test_a_late_write_failure_keeps_the_old_file(tmp_path, sample, suffix, missing_byte_count):
    path, samples = Path(f"a.{suffix}"), sample[: 3 * RATE]
    write_audio(path, [samples], sample_rate=RATE)
    expected = snapshot_files(tmp_path)
    with pytest.raises(RtvcError, match="Free some space"), limit_file_size(path.stat().st_size - missing_byte_count):
        write_audio(path, [samples], sample_rate=RATE)
    assert snapshot_files(tmp_path) == expected


def test_the_standard_test_tone_has_its_specified_loudness():
    """ITU-R BS.1770: a 997 Hz sine at 0 dBFS on one channel reads -3.01 LUFS."""
    tone = 0.1 * np.sin(2 * np.pi * 997 * np.arange(96_000) / 48_000)
    assert measure_loudness([tone], 48_000) == pytest.approx(-23.01, abs=0.05)
    assert measure_loudness([tone[:9600]], 48_000) == pytest.approx(-23.01, abs=0.1)


@pytest.mark.parametrize("target_lufs", [-30, -14])
def test_normalization_reaches_the_target_without_clipping(sample, target_lufs):
    actual = np.concatenate(list(normalize_loudness(np.array_split(sample, 9), RATE, target_lufs)))
    soundfile.write("a.wav", actual, RATE, "FLOAT")
    command = ["ffmpeg", "-nostdin", "-i", "a.wav", "-af", "ebur128", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert float(re.findall(r"I: +(\S+) LUFS", log)[-1]) == pytest.approx(target_lufs, abs=0.3)
    assert np.abs(actual).max() < 1
    assert len(actual) == len(sample)


def test_normalization_leaves_silence():
    assert not np.concatenate(list(normalize_loudness([np.zeros(RATE, np.float32)], RATE, -16))).any()
