"""Time each command as a user runs it, start-up included, with its peak memory. Linux only; needs ffmpeg.

    python benchmarks/commands.py --speakers DIRECTORY --long DIRECTORY [--hour]

--speakers holds bdl and slt, each with train, more and test directories. --long holds at least five minutes of
speech, or with --hour an hour of it, which is joined into one file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from rtvc.audio_io.writer import write_audio
from rtvc.core.paths import SAMPLE_PATH

RTVC = sys.executable, "-m", "rtvc"
FFMPEG = "ffmpeg", "-nostdin", "-v", "error"
SAMPLE_RATE = 24_000


def measure_command(title, *arguments, cores=None, stdin=None, **environment):
    command = [*(["taskset", "-c", cores] if cores else []), *RTVC, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, megabytes = time.perf_counter() - start_time, usage.ru_maxrss / 1024
    print(f"{title:48}{seconds:7.2f} s {megabytes:6.0f} MB{' FAILED' if status else ''}", flush=True)


def measure_first_sound():
    """Time a pipe that ffmpeg feeds in real time, until 0.1 s of 16-bit output has arrived."""
    start_time = time.perf_counter()
    with (
        subprocess.Popen([*FFMPEG, "-re", "-i", SAMPLE_PATH, "-f", "wav", "-"], stdout=subprocess.PIPE) as source,
        subprocess.Popen([*RTVC, "convert", "-", "--out", "-"], stdin=source.stdout, stdout=subprocess.PIPE) as process,
    ):
        process.stdout.read(read_audio(SAMPLE_PATH)[1] // 5)
        print(f"{'first sound from a pipe':48}{time.perf_counter() - start_time:7.2f} s", flush=True)
        process.stdout.read()


def join_recordings(directory, path, seconds):
    def read_blocks():
        remaining_count = seconds * SAMPLE_RATE
        for recording in find_recordings([directory]):
            if remaining_count > 0:
                yield (samples := read_audio(recording, sample_rate=SAMPLE_RATE)[0][:remaining_count])
                remaining_count -= len(samples)

    write_audio(path, read_blocks(), sample_rate=SAMPLE_RATE)


def measure_long_recording(title, path, directory):
    output, video = directory / "a.wav", directory / "long.mp4"
    measure_command(f"train on {title}", "train", "--target", path, "--out", directory / "long.rtvc", "--overwrite")
    for cores in ("0", "0,1"):
        convert_file = "convert", path, "--out", output, "--overwrite"
        measure_command(f"convert {title} on cores {cores}", *convert_file, cores=cores)
    measure_command(f"convert {title} to a loudness target", "convert", path, "--out", output, "--loudness", -19)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
        measure_command(f"convert {title} through a pipe", "convert", "-", "--out", "-", stdin=source.stdout)
    picture = "-f", "lavfi", "-i", "testsrc=s=320x180:r=25"
    subprocess.run([*FFMPEG, "-y", *picture, "-i", path, "-shortest", "-preset", "ultrafast", video], check=True)
    measure_command(f"dub {title} of video", "convert", video, "--out", directory / "dubbed.mp4")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--speakers", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--long", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--hour", action="store_true")
    args = parser.parse_args()
    source, target = args.speakers / "bdl", args.speakers / "slt"
    with tempfile.TemporaryDirectory() as name:
        directory, voice = Path(name), Path(name, "voice.rtvc")
        os.environ["RTVC_HOME"] = name
        convert_sample = "convert", SAMPLE_PATH, "--out", directory / "a.wav", "--overwrite"
        convert_tree = "convert", source, "--out", directory / "out"
        measure_command("convert the sample, compiling", *convert_sample, NUMBA_CACHE_DIR=name)
        measure_command("convert the sample", *convert_sample)
        measure_first_sound()
        for cores in ("0", "0,1"):
            measure_command(f"convert 120 sentences on cores {cores}", *convert_tree, "--overwrite", cores=cores)
        measure_command("resume that finished batch", *convert_tree)
        training_pairs = "--source", source / "train", "--target", target / "train"
        measure_command("train on 20 pairs", "train", *training_pairs, "--out", voice)
        test_pairs = "--source", source / "test", "--target", target / "test"
        measure_command("eval on 20 pairs", "eval", "--voice", voice, *test_pairs)
        for title, seconds in [("five minutes", 300), ("an hour", 3600)][: 1 + args.hour]:
            join_recordings(args.long, directory / "long.wav", seconds)
            measure_long_recording(title, directory / "long.wav", directory)
        measure_command("voices", "voices")
        measure_command("--version", "--version")
        measure_command("profile a file", "profile", SAMPLE_PATH)


if __name__ == "__main__":
    main()
