"""The cost of conversion, against analysis and resynthesis by pyworld in the same run.

    python benchmarks/cost.py SPEECH [--voice VOICE...]

Cost is the time in Converter.process, at 48 kHz in 240-sample blocks on one thread, over the time that
pyworld.wav2world and pyworld.synthesize take on the same speech at 24 kHz. Those convert nothing, so no converter
built on them can cost less than 1.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1")

import argparse
import time
import warnings
from pathlib import Path

warnings.filterwarnings("ignore", "pkg_resources")

import numpy as np
import pyworld

import rtvc
from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from rtvc.profiling.stage_timing import time_stages
from rtvc.settings.schema import Settings

ROUNDS = 3


def measure_pyworld_seconds(clips):
    start_time = time.perf_counter()
    for samples in clips:
        pyworld.synthesize(*pyworld.wav2world(samples, 24_000), 24_000)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--voice", nargs="+", default=[Settings().voice])
    args = parser.parse_args()
    paths = find_recordings([args.speech])
    baseline_clips = [read_audio(path, sample_rate=24_000)[0].astype(float) for path in paths]
    samples = np.concatenate([read_audio(path, sample_rate=48_000)[0] for path in paths])
    for name in args.voice:
        voice, seconds = rtvc.load_voice(name), len(samples) / 48_000
        rounds = [
            (time_stages(rtvc.Converter(voice), samples, 240)[1] / 1e6, measure_pyworld_seconds(baseline_clips))
            for _ in range(ROUNDS)
        ]
        rtvc_seconds, baseline_seconds = np.median([(blocks.sum(), baseline) for blocks, baseline in rounds], axis=0)
        p999_ms = 1000 * np.percentile([blocks for blocks, _ in rounds], 99.9)
        print(
            f"{name}: {voice.metadata.exemplar_count} exemplars, cost {rtvc_seconds / baseline_seconds:.2f}, "
            f"RTF {rtvc_seconds / seconds:.4f} "
            f"against {baseline_seconds / seconds:.4f}, a block takes {p999_ms:.2f} ms at p99.9"
        )


if __name__ == "__main__":
    main()
