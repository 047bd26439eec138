"""Measure the latency that `rtvc serve` adds to real-time streams, beside that of a single stream:

    python benchmarks/server.py [--streams 1 24] [--message-ms 20] [--sample-rate 48000] [flags of rtvc serve]

A message's added latency runs from the time when it was due to be sent until its reply arrives. It includes the
conversion itself and any delay in the clients, which share the machine. The streams' phases are random.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import time

import aiohttp
import numpy as np
import psutil

from rtvc.audio_io.reader import read_audio
from rtvc.core.authentication import generate_token
from rtvc.core.paths import SAMPLE_PATH

WARM_UP_SECONDS = 1
P99_BAR_MS = 10


async def run_stream(socket, messages, due_times):
    """Send on schedule whether or not the replies keep up, and return each message's latency in seconds."""

    async def send_messages():
        for message, due_time in zip(messages, due_times, strict=True):
            await asyncio.sleep(due_time - time.monotonic())
            await socket.send_bytes(message)

    sender, latencies = asyncio.create_task(send_messages()), []
    for due_time in due_times:
        await socket.receive_bytes()
        latencies.append(time.monotonic() - due_time)
    await sender
    await socket.close()
    return latencies


def list_processes(server):
    return [server, *server.children()]


def measure_cpu_seconds(server):
    return sum(sum(process.cpu_times()[:2]) for process in list_processes(server))


async def measure_streams(url, token, server, stream_count, args):
    samples, message_length = (
        read_audio(SAMPLE_PATH, sample_rate=args.sample_rate)[0],
        args.sample_rate * args.message_ms // 1000,
    )
    pcm = (samples[: len(samples) // message_length * message_length] * 32767).astype("<i2")
    messages, interval = [block.tobytes() for block in pcm.reshape(-1, message_length)], args.message_ms / 1000
    warm_up_count, generator = round(WARM_UP_SECONDS / interval), np.random.default_rng(0)
    steps = np.arange(warm_up_count + round(args.seconds / interval))
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        query, sockets = {"token": token, "sample_rate": args.sample_rate, "format": "s16le"}, []
        for _ in range(stream_count):
            sockets.append(await session.ws_connect(f"{url}/v1/stream", params=query))
            await sockets[-1].receive_json()
        start, cpu_start, runs = time.monotonic(), measure_cpu_seconds(server), []
        for socket in sockets:
            indices = (steps + generator.integers(len(messages))) % len(messages)
            due_times = start + 0.1 + (steps + generator.random()) * interval
            runs.append(run_stream(socket, [messages[index] for index in indices], due_times.tolist()))
        latencies_ms = 1000 * np.array(await asyncio.gather(*runs))[:, warm_up_count:]
    cores = (measure_cpu_seconds(server) - cpu_start) / (len(steps) * interval)
    p50, p99, maximum = np.percentile(latencies_ms, [50, 99, 100])
    megabytes = sum(process.memory_full_info().pss for process in list_processes(server)) / 1e6
    print(f"{stream_count:7} {p50:8.2f} {p99:8.2f} {maximum:8.2f} {cores:13.2f} {megabytes:10.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 24])
    parser.add_argument("--message-ms", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--sample-rate", type=int, default=48_000)
    (args, server_flags), token = parser.parse_known_args(), generate_token()
    command = [sys.executable, "-m", "rtvc", "serve", "--port", "0", "--max-streams", str(sum(args.streams))]
    environment = os.environ | {"RTVC_TOKEN": token}
    with psutil.Popen([*command, *server_flags], env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stdout if (match := re.search(r"http://\S+", line)))
            print(
                f"{args.message_ms} ms messages at {args.sample_rate} Hz on {os.process_cpu_count()} cores; "
                f"bar: p99 ≤ {P99_BAR_MS} ms"
            )
            print("streams   p50 ms   p99 ms   max ms  server cores  server MB")
            for stream_count in args.streams:
                asyncio.run(measure_streams(url, token, server, stream_count, args))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
