from pathlib import Path

import numpy as np
import pytest

import rtvc
from rtvc import convert_files
from tests.support.media import decode_samples, probe_media, run_ffmpeg, write_wav
from tests.support.signals import RATE, measure_envelope_delay, measure_peak_correlation

PICTURE = "-f", "lavfi", "-i", "testsrc=s=64x48:r=25:d=4"
CODECS = {
    "mp4": ("-c:v", "libx264", "-c:a", "aac"),
    "mov": ("-c:v", "libx264", "-c:a", "pcm_s16le"),
    "mkv": ("-c:v", "libx264", "-c:a", "flac"),
    "webm": ("-c:v", "libvpx", "-deadline", "realtime", "-c:a", "libopus", "-compression_level", 0),
    "ts": ("-c:v", "libx264", "-c:a", "aac"),
    "avi": ("-c:v", "mpeg4", "-c:a", "pcm_s16le"),
}


@pytest.fixture(autouse=True)
def _write_speech(sample):
    write_wav(Path("speech.wav"), sample[: 3 * RATE], RATE)


def hash_picture(path):
    """Return the MD5 of every decoded frame."""
    lines = run_ffmpeg("-i", path, "-map", "0:v", "-fps_mode", "passthrough", "-f", "framemd5", "-").splitlines()
    return [line.split()[-1] for line in lines if not line.startswith(b"#")]


def decode_on_picture_timeline(path):
    """Return the sound as a player presents it, with sample 0 at the first picture."""
    start_seconds = float(probe_media(path)["streams"][0]["start_time"])
    timeline = f"asetpts=PTS-{start_seconds}/TB,aresample=async=1:min_hard_comp=0.01:first_pts=0"
    return decode_samples(path, RATE, "-copyts", "-af", timeline)


def check_dubbing(source, output):
    original, dubbed = decode_on_picture_timeline(source), decode_on_picture_timeline(output)
    length = min(len(original), len(dubbed))
    assert hash_picture(output) == hash_picture(source)
    assert len(dubbed) == pytest.approx(len(original), abs=0.08 * RATE)
    assert abs(measure_envelope_delay(original[:length], dubbed[:length], RATE)[0]) < 16  # ms; a frame at 60 Hz
    assert measure_peak_correlation(original, dubbed) < 0.4


@pytest.mark.parametrize(
    ("source", "output", "offset_seconds"),
    [
        ("mp4", "mp4", 0),
        ("mov", "mov", 0.3),
        ("mkv", "mkv", 0.3),
        ("webm", "webm", 0),
        ("mkv", "mp4", 0.3),
        ("ts", "mkv", 0),
        ("avi", "mkv", 0),
    ],
)
def test_the_picture_is_copied_and_the_sound_stays_in_sync(voice, source, output, offset_seconds):
    run_ffmpeg(*PICTURE, "-itsoffset", offset_seconds, "-i", "speech.wav", *CODECS[source], f"in.{source}")
    convert_files(voice, f"in.{source}", f"out.{output}")
    check_dubbing(f"in.{source}", f"out.{output}")


def test_a_gap_in_the_sound_does_not_shift_what_follows(voice):
    run_ffmpeg(*PICTURE, "-i", "speech.wav", "-af", r"asetpts=PTS+gt(T\,0.5)*0.4/TB", *CODECS["webm"], "in.webm")
    convert_files(voice, "in.webm", "out.webm")
    check_dubbing("in.webm", "out.webm")


def test_rotation_subtitles_and_chapters_are_kept_and_no_original_sound_is(voice):
    Path("a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    Path("a.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=2\ntitle=One\n")
    streams = "-map", 0, "-map", 1, "-map", 1, "-map", 2, "-map_chapters", 3, "-c:s", "mov_text"
    run_ffmpeg(*PICTURE, "-i", "speech.wav", "-i", "a.srt", "-i", "a.txt", *streams, *CODECS["mp4"], "flat.mp4")
    content = bytearray(Path("flat.mp4").read_bytes())
    matrix_offset = content.index(b"tkhd") + 44  # ISO 14496-12: the video track's transformation matrix
    content[matrix_offset : matrix_offset + 20] = np.array([0, 0x10000, 0, -0x10000, 0], ">i4").tobytes()
    Path("in.mp4").write_bytes(content)
    with pytest.warns(UserWarning, match="further audio tracks"):
        convert_files(voice, "in.mp4", "out.mp4")
    info = probe_media("out.mp4")
    assert [stream["codec_type"] for stream in info["streams"]].count("audio") == 1
    assert info["streams"][0]["side_data_list"][0]["rotation"] == -90
    assert [chapter["tags"]["title"] for chapter in info["chapters"]] == ["One"]
    assert b"00:00:01,000 --> 00:00:02,000\nHello" in run_ffmpeg("-i", "out.mp4", "-f", "srt", "-")


def test_hevc_keeps_the_tag_that_apple_players_need(voice):
    codec = "-c:v", "libx265", "-x265-params", "log-level=none", "-tag:v", "hvc1"
    run_ffmpeg(*PICTURE, "-i", "speech.wav", "-t", 0.3, *codec, "in.mov")
    convert_files(voice, "in.mov", "out.mov")
    assert probe_media("out.mov")["streams"][0]["codec_tag_string"] == "hvc1"
    assert hash_picture("out.mov") == hash_picture("in.mov")


def test_a_video_in_a_directory_is_converted(voice):
    Path("in").mkdir()
    run_ffmpeg(*PICTURE, "-i", "speech.wav", "-t", 1, *CODECS["mp4"], "in/a.mp4")
    assert [result.output for result in convert_files(voice, "in", "out")] == [Path("out/a.wav")]
    convert_files(voice, "in", "out", format="same")
    assert [stream["codec_name"] for stream in probe_media("out/a.mp4")["streams"]] == ["h264", "aac"]
    with pytest.raises(rtvc.RtvcError, match="h264 picture of in/a.mp4 cannot be copied into webm"):
        convert_files(voice, "in", "out", format="webm")
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.mp4", "a.wav"]
