"""Presets and blends over the server's protocol."""

import asyncio
import shutil

import numpy as np
import pytest

import rtvc
from tests.support.conversion_server import RATE, get_status, open_stream, run_server


@pytest.fixture
def url():
    """A server of its own, since other tests depend on which voices the shared one has loaded."""
    with run_server() as url:
        yield url


def test_a_stream_converts_with_a_blend_and_a_preset_and_changes_both(url, sample):
    async def run_client():
        async def send_command(**command):
            await websocket.send_json(command)
            return await websocket.receive_json()

        async with open_stream(url, voice="JOHN:3,cori:1", preset="robot", pitch=2) as (websocket, settings):
            await websocket.send_bytes(sample[:RATE].tobytes())
            output = np.frombuffer(await websocket.receive_bytes(), np.float32)
            replies = [
                settings,
                await send_command(type="set_voice", voice="john:1,cori:3"),
                await send_command(type="set_preset", preset="whisper"),
                await send_command(type="set_preset", preset="deep"),
                await send_command(type="adjust", settings={"scale": "minor"}),
            ]
            assert "no preset" in (await send_command(type="set_preset", preset="none"))["error"]
            assert "no voice" in (await send_command(type="set_voice", voice="a.rtvc:1,john:1"))["error"]
        return output, [tuple(reply[key] for key in ("voice", "pitch", "monotone", "scale")) for reply in replies]

    shutil.copy(rtvc.list_named_voices()["john"], "a.rtvc")
    output, replies = asyncio.run(run_client())
    parameters = rtvc.load_preset("robot").parameters | {"pitch": 2}
    np.testing.assert_array_equal(output, rtvc.Converter("john:3,cori:1", RATE, **parameters).process(sample[:RATE]))
    assert replies == [
        ("john:3,cori:1", 2, True, "off"),
        ("john:1,cori:3", 2, True, "off"),
        ("john:1,cori:3", 0, False, "off"),
        ("john", -4, False, "off"),
        ("john", -4, False, "minor"),
    ]
    assert "deep" in get_status(url)["presets"]
