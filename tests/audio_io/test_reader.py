import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from rtvc.audio_io.reader import open_recording, read_audio, read_audio_prefix
from rtvc.core.errors import RtvcError
from rtvc.dsp.resampling import resample
from tests.support.media import encode_samples, run_ffmpeg
from tests.support.signals import (
    RATE,
    SPEECH,
    generate_noise,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_peak_correlation,
)

WAV_PATH = Path("a.wav")


@pytest.fixture(scope="module")
def clip(sample):
    return sample[: 3 * RATE]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.flac", ()),
        ("Été à deux.MP3", ()),
        ("a b.ogg", ()),
        ("a.opus", ()),
        ("memo: 1.M4A", ()),
        ("ñ.WAV", ()),
        ("m4a.wav", ("-f", "ipod")),
        ("webm.wav", ("-f", "webm")),
    ],
)
def test_common_formats_keep_their_timing_and_level(clip, name, options):
    expected = resample(clip, from_rate=RATE, to_rate=48_000)
    encode_samples(name, expected, 48_000, *options)
    actual, sample_rate = read_audio(Path(name))
    assert sample_rate == 48_000
    assert len(actual) == pytest.approx(len(expected), abs=1100)
    assert abs(measure_envelope_delay(expected, actual, sample_rate)[0]) < 0.5
    assert measure_peak_correlation(expected, actual) > 0.98
    assert measure_level_dbfs(actual) == pytest.approx(measure_level_dbfs(expected), abs=0.7)


@pytest.mark.parametrize(
    ("subtype", "endian"),
    [
        *((name, "LITTLE") for name in ("ULAW", "ALAW", "IMA_ADPCM")),
        *((n, e) for n in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE") for e in ("LITTLE", "BIG")),
    ],
)
def test_wav_encodings(clip, subtype, endian):
    soundfile.write(WAV_PATH, clip, RATE, subtype, endian)
    assert measure_level_dbfs(read_audio(WAV_PATH)[0][: len(clip)] - clip) < measure_level_dbfs(clip) - 18


def write_padded_wav(words):
    header = struct.pack("<4sIHHIIHH4sI", b"fmt ", 16, 1, 1, RATE, 4 * RATE, 4, 24, b"data", words.nbytes)
    WAV_PATH.write_bytes(b"RIFF" + struct.pack("<I", 36 + words.nbytes) + b"WAVE" + header + words.tobytes())


@pytest.mark.parametrize(
    "pad", [lambda x: x << 8, lambda x: x, lambda x: x & 0xFFFFFF], ids=["low zero", "high sign", "high zero"]
)
def test_24_bit_samples_in_32_bit_words(clip, pad):
    write_padded_wav(pad(np.round(clip * 2**23).astype("<i4")))
    np.testing.assert_allclose(read_audio(WAV_PATH)[0], clip, atol=1e-6)


def test_floats_declared_as_24_bit_integers_are_refused(clip):
    write_padded_wav((clip * 2**23).astype("<f4"))
    with pytest.raises(RtvcError, match="not the 24-bit integers"):
        read_audio(WAV_PATH)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_other_programs_wav_files_are_exact_or_refused(speakers):
    paths, refused_names = sorted((SPEECH.parent / "wav-formats").glob("*/*.wav")), set()
    for path in paths:
        try:
            actual = read_audio(path, input_channel=1)[0]
        except RtvcError:
            refused_names.add(path.stem)
            continue
        if "24bit-4byte" in path.name:  # right-justified, which scipy and libsndfile both misread
            expected = np.array([-96, 8_388_607]) / 2**23
        elif path.parent.name == "scipy" and "ulaw" not in path.name:
            data = wavfile.read(path)[1].reshape(len(actual), -1)[:, 0]
            expected = data / (1 if data.dtype.kind == "f" else 2.0 ** (8 * data.itemsize - 1)) - (
                data.dtype.kind == "u"
            )
        else:
            expected = soundfile.read(path, always_2d=True)[0][:, 0]
            expected /= 2**15 if np.abs(expected).max() > 1000 else 1  # floats at 16-bit scale
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=path.name)
    assert len(paths) > 40
    assert refused_names == {
        "test-1234Hz-le-1ch-10S-20bit-extra",
        "test-44100Hz-2ch-32bit-float-be",
        "test-44100Hz-be-1ch-4bytes",
        *(f"test-8000Hz-le-3ch-5S-{bits}bit" for bits in (36, 45, 53)),
    }


@pytest.mark.parametrize("full_scale", [2**15, 2**23, 2**31])
def test_float_wav_at_an_integer_scale(clip, full_scale):
    expected = np.concatenate([2e-5 * generate_noise(3), clip])  # the first block does not reveal the scale
    soundfile.write(WAV_PATH, expected * full_scale, RATE, "FLOAT")
    np.testing.assert_allclose(read_audio(WAV_PATH)[0], expected, atol=1e-6)


def test_one_corrupt_float_sample_does_not_change_the_scale(clip):
    corrupt = clip.copy()
    corrupt[[5, 6]] = 1e30, np.nan
    soundfile.write(WAV_PATH, corrupt, RATE, "FLOAT")
    np.testing.assert_allclose(read_audio(WAV_PATH)[0][7:], clip[7:], atol=1e-6)


@pytest.mark.parametrize("second_options", [(), ("-ar", 44_100, "-ac", 2)], ids=["same layout", "other layout"])
def test_mp3_files_joined_with_cat(clip, second_options):
    encode_samples("a.mp3", clip, RATE)
    cover = "-f", "lavfi", "-i", "testsrc=s=320x240:d=0.04,noise=alls=40", "-c:v", "mjpeg", "-q:v", 2
    encode_samples("b.mp3", clip, RATE, *cover, *second_options, "-write_id3v1", 1, "-metadata", "title=b")
    Path("joined.mp3").write_bytes(Path("a.mp3").read_bytes() + Path("b.mp3").read_bytes())
    actual = read_audio(Path("joined.mp3"))[0]
    assert len(actual) == pytest.approx(2 * len(clip), abs=0.3 * RATE)
    assert measure_peak_correlation(clip, actual[len(clip) :]) > 0.95
    assert np.abs(actual).max() < 1.2 * np.abs(clip).max()


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "opus"])
def test_a_truncated_recording_gives_its_start(sample, suffix):
    path = Path(f"a.{suffix}")
    encode_samples(path, sample, RATE)
    complete = read_audio(path)[0]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10 | 1])
    actual = read_audio(path)[0]
    assert 0.4 * len(complete) < len(actual) < len(complete)
    np.testing.assert_allclose(actual[:-2000], complete[: len(actual) - 2000], atol=1e-4)


@pytest.mark.parametrize("riff_size", [0, 8, 36, 0xFFFFFFFF])
def test_a_wav_whose_length_was_never_written(clip, riff_size):
    soundfile.write(WAV_PATH, clip, RATE)
    content = bytearray(WAV_PATH.read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", riff_size), struct.pack("<I", riff_size if riff_size > 36 else 0)
    WAV_PATH.write_bytes(content)
    np.testing.assert_allclose(read_audio(WAV_PATH)[0], clip, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_random_bytes_are_refused(seed):
    Path("a.mp3").write_bytes(np.random.default_rng(seed).bytes(200_000))
    with pytest.raises(RtvcError, match="a.mp3"):
        read_audio(Path("a.mp3"))


def test_a_playlist_cannot_open_other_files(clip):
    soundfile.write("other.wav", clip, RATE)
    WAV_PATH.write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(RtvcError, match="a.wav"):
        read_audio(WAV_PATH)


def test_a_video_without_sound_is_named():
    run_ffmpeg("-f", "lavfi", "-i", "testsrc=s=32x32:d=0.2", "mute.mp4")
    with pytest.raises(RtvcError, match="mute.mp4 has no audio track"):
        read_audio(Path("mute.mp4"))


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (0, 0, 0, 1, 0, 0)])
def test_the_microphone_keeps_its_level_on_any_channel(clip, gains, suffix):
    idle = 0.05 + 1e-4 * generate_noise(len(clip) / RATE)
    soundfile.write(f"a.{suffix}", np.stack([gain * clip if gain else idle for gain in gains], axis=1), RATE)
    np.testing.assert_allclose(read_audio(Path(f"a.{suffix}"))[0][RATE // 4 :], clip[RATE // 4 :], atol=1e-4)


def test_input_channel_overrides_the_loudest(clip):
    soundfile.write(WAV_PATH, np.stack([clip, clip / 10], axis=1), RATE)
    np.testing.assert_allclose(read_audio(WAV_PATH, input_channel=2)[0], clip / 10, atol=1e-4)
    with pytest.raises(RtvcError, match="a.wav has no channel 3"):
        read_audio(WAV_PATH, input_channel=3)


def test_a_prefix_has_the_requested_length(sample):
    soundfile.write(WAV_PATH, sample, RATE, "FLOAT")
    np.testing.assert_array_equal(read_audio_prefix(WAV_PATH, 3)[0], sample[: 3 * RATE])


@pytest.mark.parametrize("container", ["wav", "flac", "mp3", "ogg", "matroska"])
def test_a_stream_decodes_like_a_file(clip, container):
    encode_samples("a.bin", clip, RATE, "-f", container)
    with open_recording(io.BytesIO(Path("a.bin").read_bytes())) as recording:
        actual = np.concatenate(list(recording.blocks))
    np.testing.assert_allclose(actual[: len(clip) - 2000], read_audio(Path("a.bin"))[0][: len(clip) - 2000], atol=1e-6)
