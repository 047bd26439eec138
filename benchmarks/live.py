"""The CPU time and memory of all of `rtvc live`'s processes, on private JACK and PulseAudio servers.

    python benchmarks/live.py [--seconds 10] [--server jack pulseaudio pipewire] [-- LIVE_FLAGS]

The baseline is the CPU time of `Converter.process` on the same speech, at 48 kHz in 240-sample blocks: back to
back, and paced in real time, when its data leaves the caches between blocks. JACK runs with 128-frame periods.
RSS counts a shared library once for each process, and PSS once in all. Neither includes the JACK server's shared
memory, which every client maps and which is printed apart.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.core.paths import SAMPLE_PATH
from rtvc.settings.schema import Settings
from tests.support.servers import Jack, PipeWire, Pulse, get_status, has_cached_voices, run_live_process, wait_until

SAMPLE_RATE, BLOCK_LENGTH = 48_000, 240
SERVERS = {"jack": lambda patch: Jack(patch, period=128, synchronous=False), "pulseaudio": Pulse, "pipewire": PipeWire}


def measure_converter_load(speech, *, paced):
    converter = rtvc.Converter(Settings().voice, SAMPLE_RATE)
    converter.warm_up()
    cpu_seconds = 0.0
    for block in speech.reshape(-1, BLOCK_LENGTH):
        if paced:
            time.sleep(BLOCK_LENGTH / SAMPLE_RATE)
        start_time = time.thread_time()
        converter.process(block)
        cpu_seconds += time.thread_time() - start_time
    return cpu_seconds * SAMPLE_RATE / len(speech)


def read_thread_cpu_seconds(processes):
    """Map each thread to its CPU time. The scheduler's figure is exact, where `times` counts clock ticks."""
    tasks = [task for process in processes for task in Path(f"/proc/{process.pid}/task").iterdir()]
    return {task: int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}


def measure_live(server, speech, flags):
    """Return each thread's fraction of a core, the memory maps of each process, and the final status."""
    play = server.play if isinstance(server, Jack) else lambda samples: server.play(samples, SAMPLE_RATE)
    if not isinstance(server, Jack):
        flags = ["--virtual-mic", *flags]
    with run_live_process(*flags, margin_ms=None) as process:
        wait_until(has_cached_voices)
        play(speech[: 6 * SAMPLE_RATE])  # the microphone is analysed during its first seconds of speech
        processes = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        start_time, before = time.monotonic(), read_thread_cpu_seconds(processes)
        play(speech)
        elapsed_seconds, after = time.monotonic() - start_time, read_thread_cpu_seconds(processes)
        loads = {
            f"{(task / 'comm').read_text().strip()} {task.name}": (seconds - before.get(task, 0)) / elapsed_seconds
            for task, seconds in after.items()
        }
        return loads, [process.memory_maps() for process in processes], get_status()


def print_memory(memory_maps):
    own_maps = [[entry for entry in maps if not entry.path.startswith("/dev/shm/jack")] for maps in memory_maps]
    rss_mb = [sum(entry.rss for entry in maps) / 1e6 for maps in own_maps]
    pss_mb = sum(entry.pss for maps in own_maps for entry in maps) / 1e6
    jack_mb = sum(entry.rss for maps in memory_maps for entry in maps) / 1e6 - sum(rss_mb)
    parts = " + ".join(f"{megabytes:.0f}" for megabytes in rss_mb)
    print(
        f"  memory: RSS {sum(rss_mb):.0f} MB ({parts}), PSS {pss_mb:.0f} MB; JACK's shared memory {abs(jack_mb):.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--server", nargs="+", choices=SERVERS, default=["jack", "pulseaudio"])
    parser.add_argument("flags", nargs="*", metavar="LIVE_FLAGS")
    args = parser.parse_args()
    speech = np.resize(read_audio(SAMPLE_PATH, sample_rate=SAMPLE_RATE)[0], args.seconds * SAMPLE_RATE)
    for name in args.server:
        with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), pytest.MonkeyPatch.context() as patch:
            patch.setenv("RTVC_HOME", home)
            patch.setenv("PULSE_SERVER", f"unix:{home}/none")
            patch.setenv("JACK_DEFAULT_SERVER", "rtvc-benchmark-none")
            patch.setenv("ALSA_CONFIG_PATH", str(ROOT / "tests" / "no-devices.conf"))
            baseline = measure_converter_load(speech, paced=False)
            paced_baseline = measure_converter_load(speech[: 3 * SAMPLE_RATE], paced=True)
            with SERVERS[name](patch) as server:
                loads, memory_maps, status = measure_live(server, speech, args.flags)
        total = sum(loads.values())
        print(f"{name}: {total:.1%} of a core, {total / baseline:.2f} times the converter's {baseline:.1%}")
        print(f"  {total / paced_baseline:.2f} times the converter's {paced_baseline:.1%} when paced in real time")
        print("  threads:", ", ".join(f"{thread}: {load:.2%}" for thread, load in loads.items() if load > 1e-4))
        print_memory(memory_maps)
        print("  reported: {delay_ms} ms, {dropouts} dropouts, {concealed_blocks} concealed blocks".format(**status))


if __name__ == "__main__":
    main()
