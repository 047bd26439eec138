"""GET /v1/stream: the WebSocket protocol."""

import asyncio
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from rtvc.core.errors import RtvcError
from rtvc.server.context import ServerContext, abort_connection
from rtvc.server.options import StreamOptions, parse_query
from rtvc.server.pcm_stream import split_pcm
from rtvc.server.stream_hosts import MethodCaller
from rtvc.voice.presets import load_preset


class _Adjust(msgspec.Struct, tag="adjust", forbid_unknown_fields=True):
    settings: dict[str, bool | float | str]


class _SetVoice(msgspec.Struct, tag="set_voice", forbid_unknown_fields=True):
    voice: str


class _SetPreset(msgspec.Struct, tag="set_preset", forbid_unknown_fields=True):
    preset: str


class _Flush(msgspec.Struct, tag="flush", forbid_unknown_fields=True):
    pass


_COMMAND_DECODER = msgspec.json.Decoder(_Adjust | _SetVoice | _SetPreset | _Flush)


class _Connection:
    """Converts one message at a time and reads the next only after sending the reply, so memory stays bounded."""

    def __init__(
        self, context: ServerContext, request: web.Request, socket: web.WebSocketResponse, call_stream: MethodCaller
    ) -> None:
        self._context, self._request, self._socket, self._call_stream = context, request, socket, call_stream
        self._requested_voice: asyncio.Queue[tuple[str, dict[str, Any]]] = asyncio.Queue(maxsize=1)

    async def _send_message(self, message: bytes | dict[str, Any]) -> None:
        async with asyncio.timeout(self._context.options.timeout_seconds):
            await (self._socket.send_bytes(message) if isinstance(message, bytes) else self._socket.send_json(message))

    async def _send_settings(self) -> None:
        await self._send_message({"type": "settings", **await self._call_stream("get_settings")})

    async def _send_error(self, error: RtvcError) -> None:
        await self._send_message({"type": "error", "error": str(error)})

    async def _convert_message(self, pcm: bytes) -> None:
        outputs = [await self._call_stream("convert_pcm", part) for part in split_pcm(pcm, self._options)]
        await self._send_message(b"".join(outputs))

    def _request_voice(self, name: str, parameters: dict[str, Any]) -> None:
        """`parameters` apply once the voice has loaded."""
        if self._requested_voice.full():
            self._requested_voice.get_nowait()  # superseded before its loading began
        self._requested_voice.put_nowait((name, parameters))

    async def _run_command(self, text: str) -> None:
        try:
            command = _COMMAND_DECODER.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            message = f"invalid command ({error!s:.200}). Send JSON of type adjust, set_voice, set_preset or flush."
            raise RtvcError(message) from None
        match command:
            case _Adjust(settings):
                await self._call_stream("adjust_parameters", settings)
                await self._send_settings()
            case _SetVoice(name):
                self._request_voice(name, {})
            case _SetPreset(name):
                preset = await asyncio.to_thread(load_preset, name)
                if preset.voice:
                    self._request_voice(preset.voice, preset.parameters)
                else:
                    await self._call_stream("adjust_parameters", preset.parameters)
                    await self._send_settings()
            case _Flush():
                await self._convert_message(await self._call_stream("create_flush_pcm"))

    async def _load_requested_voices(self) -> None:
        """Runs beside the message loop, so that the audio continues in the old voice while the new one loads."""
        while True:
            name, parameters = await self._requested_voice.get()
            try:
                await self._call_stream("switch_voice", name, parameters)
            except RtvcError as error:
                await self._send_error(error)
            else:
                await self._send_settings()

    async def _receive_messages(self) -> None:
        async for message in self._socket:
            if message.type == WSMsgType.BINARY:
                await self._convert_message(message.data)
            elif message.type == WSMsgType.TEXT:
                try:
                    await self._run_command(message.data)
                except RtvcError as error:
                    await self._send_error(error)
                await asyncio.sleep(0)  # a queue of commands would otherwise be handled without yielding

    async def serve_client(self) -> None:
        try:
            query = self._request.query
            self._options = parse_query(StreamOptions, query, self._context.defaults, excluded=["input_channel"])
            await self._call_stream("start", self._options)
            await self._send_settings()
            async with asyncio.TaskGroup() as tasks:
                loader = tasks.create_task(self._load_requested_voices())
                await self._receive_messages()
                loader.cancel()
        except* RtvcError as errors:
            await self._send_error(RtvcError(errors.exceptions[0]))
            await self._socket.close(code=WSCloseCode.POLICY_VIOLATION)


async def handle_stream(context: ServerContext, request: web.Request) -> web.StreamResponse:
    options = context.options
    socket = web.WebSocketResponse(
        timeout=options.timeout_seconds,
        heartbeat=options.timeout_seconds,
        compress=False,
        max_msg_size=1000 * options.max_message_kb + 1,  # aiohttp's limit is exclusive
    )
    if not socket.can_prepare(request):
        raise RtvcError(f"{request.path} needs a WebSocket client. Behind a proxy, forward the Upgrade header.")
    # A full server refuses before the upgrade, so that a proxy can try another. Other errors follow the upgrade,
    # because WebSocket clients do not expose the body of a refused handshake.
    with context.stream_limit.admit_request():
        await socket.prepare(request)
        context.sockets.add(socket)
        try:
            async with context.stream_host.open_stream() as call_stream:
                await _Connection(context, request, socket, call_stream).serve_client()
        except* TimeoutError, ConnectionError:
            abort_connection(request)
        finally:
            context.sockets.discard(socket)
    return socket
