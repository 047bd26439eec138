import asyncio
import contextlib
import dataclasses
import functools
import threading

import aiohttp
import numpy as np
import psutil
import pytest

import rtvc
from rtvc.exemplar.device_step import DeviceStep
from rtvc.exemplar.solver import SolverSettings
from rtvc.server import stream_worker, voice_cache
from rtvc.server.application import start_server
from rtvc.voice.library import find_voice
from tests.support.conversion_server import RATE, TOKEN, get_status, open_raw_request, open_stream, run_server
from tests.support.servers import wait_until
from tests.support.signals import measure_mcd


def run_async(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


async def convert_samples(websocket, samples, message_length=RATE):
    outputs = []
    for start in range(0, len(samples), message_length):
        await websocket.send_bytes(samples[start : start + message_length].tobytes())
        outputs.append(np.frombuffer(await websocket.receive_bytes(), samples.dtype))
    return np.concatenate(outputs)


async def send_command(websocket, **command):
    await websocket.send_json(command)
    return await websocket.receive_json()


def open_raw_stream(url):
    headers = {"Upgrade": "websocket", "Connection": "upgrade", "Sec_WebSocket_Key": "A" * 22 + "=="}
    connection = open_raw_request(
        url, "GET /v1/stream?sample_rate=192000&format=f32le", Sec_WebSocket_Version=13, **headers
    )
    assert connection.recv(12) == b"HTTP/1.1 101"
    return connection


def send_without_reading(connection):
    binary_frame = bytes([0x82, 0xFE]) + (60_000).to_bytes(2) + bytes(4 + 60_000)  # with a mask of zero
    for _ in range(2000):
        connection.sendall(binary_frame)


@pytest.mark.parametrize("message_length", [97, RATE])
@run_async
async def test_stream_equals_the_converter(url, voice, sample, message_length):
    converter = rtvc.Converter(voice, RATE, pitch=2)
    async with open_stream(url, pitch=2) as (websocket, settings):
        actual = await convert_samples(websocket, sample[:RATE], message_length)
        await websocket.send_json({"type": "flush"})
        tail = np.frombuffer(await websocket.receive_bytes(), np.float32)
    assert settings["latency_samples"] == converter.latency_samples
    np.testing.assert_allclose(actual, converter.process(sample[:RATE]), atol=1e-5)
    np.testing.assert_allclose(tail, converter.flush(), atol=1e-5)


@run_async
async def test_adjust_applies_to_the_following_audio_and_invalid_commands_change_nothing(url, voice, sample):
    converter = rtvc.Converter(voice, RATE)
    converter.process(sample[:RATE])
    converter.adjust(pitch=5)
    async with open_stream(url) as (websocket, _):
        await convert_samples(websocket, sample[:RATE])
        assert (await send_command(websocket, type="adjust", settings={"pitch": 5}))["pitch"] == 5
        reply = await send_command(websocket, type="adjust", settings={"gain": -9, "pitch": 99})
        assert "'pitch' is 99" in reply["error"]
        assert "no voice 'nobody'" in (await send_command(websocket, type="set_voice", voice="nobody"))["error"]
        for text in ("", "[]", '{"type": "bypass"}', '{"type": "adjust", "settings": {"pich": 1}}'):
            await websocket.send_str(text)
            assert (await websocket.receive_json())["type"] == "error"
        actual = await convert_samples(websocket, sample[RATE : 2 * RATE])
    np.testing.assert_allclose(actual, converter.process(sample[RATE : 2 * RATE]), atol=1e-5)


@run_async
async def test_audio_continues_while_a_voice_loads_then_changes_to_it(url, voice, sample, monkeypatch):
    may_load, other_voice = threading.Event(), rtvc.load_voice("john")
    monkeypatch.setattr(voice_cache, "load_shared_voice", lambda path: may_load.wait(120) and other_voice)
    async with open_stream(url) as (websocket, _):
        await websocket.send_json({"type": "set_voice", "voice": "JOHN"})
        before = await convert_samples(websocket, sample[:RATE])
        may_load.set()
        assert (await websocket.receive_json())["voice"] == "john"
        after = await convert_samples(websocket, sample[RATE : 3 * RATE])
    old, new = (rtvc.Converter(v, RATE).process(sample[: 3 * RATE]) for v in (voice, other_voice))
    np.testing.assert_allclose(before, old[:RATE], atol=1e-5)
    assert measure_mcd(after, new[RATE:]) < 0.7 * measure_mcd(after, old[RATE:])


@pytest.mark.parametrize(
    ("query", "expected_error"),
    [
        ({"format": None}, "'sample_rate' and 'format' are required"),
        ({"sample_rate": 5}, "'sample_rate' is 5"),
        ({"pich": 1}, "Did you mean 'pitch'"),
        ({"solver": "cuda"}, "'solver' is not a parameter"),
        ({"voice": find_voice("cori")}, "there is no voice"),
    ],
)
@run_async
async def test_invalid_query_is_explained_and_closes(url, query, expected_error):
    async with open_stream(url, **query) as (websocket, message):
        assert expected_error in message["error"]
        assert (await websocket.receive()).data == 1008


@run_async
async def test_voice_slower_than_real_time_is_refused(url, voice, monkeypatch):
    slow_voice = dataclasses.replace(voice, solver=SolverSettings("deconvolution"))
    monkeypatch.setattr(voice_cache, "load_shared_voice", lambda path: slow_voice)
    monkeypatch.setattr(voice_cache, "list_named_voices", lambda: {"slow": find_voice("john").with_name("README.md")})
    async with open_stream(url, voice="slow") as (_, message):
        assert "slower than real time" in message["error"]


@run_async
async def test_non_finite_input_gives_bounded_output(url):
    async with open_stream(url) as (websocket, _):
        actual = await convert_samples(websocket, np.repeat(np.float32([np.nan, np.inf, -1e38, 3e4, 0]), 800))
    assert (np.abs(actual) <= 1).all()


@run_async
async def test_message_size_is_enforced(url):
    async with open_stream(url, format="s16le") as (websocket, _):
        for size in (0, 100_000):
            await websocket.send_bytes(bytes(size))
            assert len(await websocket.receive_bytes()) == size
        await websocket.send_bytes(bytes(100_002))
        assert (await websocket.receive()).data == 1009
    async with open_stream(url) as (websocket, _):
        await websocket.send_bytes(bytes(6))
        assert "whole samples of 4 bytes" in (await websocket.receive_json())["error"]


@run_async
async def test_streams_share_one_voice_up_to_the_limit(url, monkeypatch):
    loaded_paths, load_voice = [], voice_cache.load_shared_voice
    monkeypatch.setattr(voice_cache, "load_shared_voice", lambda path: loaded_paths.append(path) or load_voice(path))
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(open_stream(url, voice="cori"))
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await stack.enter_async_context(open_stream(url))
    assert len(loaded_paths) == 1


@run_async
async def test_client_that_never_reads_does_not_affect_another(url, voice, sample):
    with open_raw_stream(url) as stalled:
        stalled.settimeout(1)
        with pytest.raises(TimeoutError):  # the server stops reading, instead of buffering without bound
            send_without_reading(stalled)
        async with open_stream(url) as (websocket, _):
            actual = await convert_samples(websocket, sample[:RATE], 320)
    np.testing.assert_allclose(actual, rtvc.Converter(voice, RATE).process(sample[:RATE]), atol=1e-5)


def test_client_that_never_reads_is_disconnected(short_timeout_url):
    with open_raw_stream(short_timeout_url) as stalled, pytest.raises(ConnectionError):
        send_without_reading(stalled)


def test_unresponsive_client_is_disconnected(short_timeout_url):
    with open_raw_stream(short_timeout_url):
        wait_until(lambda: get_status(short_timeout_url)["stream_count"] == 0)


@run_async
async def test_a_worker_process_that_dies_ends_only_its_own_stream(voice, sample):
    def list_workers():
        return {child for child in psutil.Process().children() if stream_worker.__name__ in child.cmdline()}

    other_workers = list_workers()
    async with start_server(TOKEN, port=0, workers=2) as url, open_stream(url) as (first_socket, _):
        (first_worker,) = list_workers() - other_workers
        async with open_stream(url) as (second_socket, _):
            first_worker.kill()
            await first_socket.send_bytes(bytes(4))
            assert "Connect again" in (await first_socket.receive_json())["error"]
            actual = await convert_samples(second_socket, sample[:RATE], 320)
            async with open_stream(url, voice="nobody") as (_, reply):
                assert "there is no voice" in reply["error"]
    np.testing.assert_allclose(actual, rtvc.Converter(voice, RATE).process(sample[:RATE]), atol=1e-5)
    assert list_workers() <= other_workers


def test_streams_share_the_steps_of_a_device(voice, sample, monkeypatch):
    frame_counts, run_step, clip = [], DeviceStep.run, sample[: RATE // 2]
    monkeypatch.setattr(DeviceStep, "run", lambda step, count: frame_counts.append(count) or run_step(step, count))

    async def convert_clip(url):
        async with open_stream(url) as (websocket, _):
            return await convert_samples(websocket, clip)

    async def convert_concurrently(url):
        return await asyncio.gather(*(convert_clip(url) for _ in range(4)))

    with run_server(solver="torch-cpu", max_streams=4) as url:
        outputs = asyncio.run(convert_concurrently(url))
    assert max(frame_counts) > 1
    for actual in outputs:
        assert measure_mcd(actual, rtvc.Converter(voice, RATE).process(clip)) < 0.5
