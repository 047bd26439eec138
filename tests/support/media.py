"""Making and inspecting media files with the ffmpeg programs, which share no process with rtvc's own decoder."""

import json
import subprocess

import numpy as np
import soundfile


def run_ffmpeg(*arguments, input=None):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout


def encode_samples(path, samples, sample_rate, *options):
    """Write mono `samples` in the format that the suffix of `path`, or `options`, names."""
    arguments = "-f", "f32le", "-ar", sample_rate, "-i", "-", *options, f"file:{path}"
    run_ffmpeg(*arguments, input=np.asarray(samples, np.float32).tobytes())


def decode_samples(path, sample_rate, *options):
    return np.frombuffer(run_ffmpeg("-i", path, *options, "-ar", sample_rate, "-f", "f32le", "-"), np.float32)


def probe_media(path):
    command = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-show_chapters", "-of", "json", path]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def write_wav(path, samples, sample_rate, subtype="FLOAT"):
    """Creates the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate, subtype)
    return path


def snapshot_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
