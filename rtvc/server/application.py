"""Authentication, routing, start-up and shutdown."""

import asyncio
import contextlib
import functools
import logging
import os
import re
from collections.abc import AsyncIterator, Callable
from concurrent import futures
from http import HTTPStatus
from typing import Any

from aiohttp import WSCloseCode, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from rtvc.conversion.converter import Converter
from rtvc.core.authentication import is_valid_token
from rtvc.core.errors import RtvcError
from rtvc.server.context import RequestError, ServerContext
from rtvc.server.file_route import handle_file
from rtvc.server.options import ServerLimits, ServerOptions
from rtvc.server.stream_route import handle_stream
from rtvc.server.voice_cache import VoiceCache
from rtvc.voice.presets import list_presets

_MIN_TOKEN_LENGTH = 16
_SHUTDOWN_TIMEOUT_SECONDS = 0.5
_LOGGER = logging.getLogger(__name__)
# A malformed request is the client's error, and its log record would quote the URL with the token.
_LOGGER.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


def validate_token(name: str, token: str) -> None:
    if not isinstance(token, str) or not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token):
        raise RtvcError(f"'{name}' must have at least {_MIN_TOKEN_LENGTH} ASCII characters, and no spaces.")


def _create_middleware(token: str) -> Middleware:
    @web.middleware
    async def authenticate_and_report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, header_token = request.headers.get("Authorization", "").partition(" ")
        supplied_token = header_token if scheme.lower() == "bearer" else request.query.get("token", "")
        headers = {}
        try:
            if not is_valid_token(supplied_token, token):
                headers["WWW-Authenticate"] = "Bearer"
                message = "the token is missing or wrong. Send 'Authorization: Bearer TOKEN', or add token=TOKEN."
                raise RequestError(HTTPStatus.UNAUTHORIZED, message)
            return await handler(request)
        except RtvcError as error:
            status = error.status if isinstance(error, RequestError) else HTTPStatus.BAD_REQUEST
            return web.json_response({"error": str(error)}, status=status, headers=headers)

    return authenticate_and_report_errors


async def _handle_status(context: ServerContext, request: web.Request) -> web.StreamResponse:
    return web.json_response(
        {
            "default_voice": context.voices.default_name,
            "voices": list(await asyncio.to_thread(context.voices.list_voices)),
            "presets": list(await asyncio.to_thread(list_presets)),
            "stream_count": context.stream_limit.count,
            "upload_count": context.upload_limit.count,
            "limits": {name: getattr(context.options, name) for name in ServerLimits.describe_settings()},
            "solver_errors": context.voices.list_solver_errors(),
        }
    )


def _create_application(context: ServerContext, token: str) -> web.Application:
    async def close_sockets(_: web.Application) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
                await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in context.sockets))

    application = web.Application(middlewares=[_create_middleware(token)])
    application.router.add_get("/v1/status", functools.partial(_handle_status, context))
    application.router.add_get("/v1/stream", functools.partial(handle_stream, context))
    application.router.add_post("/v1/convert", functools.partial(handle_file, context))
    application.on_shutdown.append(close_sockets)
    return application


def _load_context(options: ServerOptions) -> ServerContext:
    """Load the default voice, and raise RtvcError now for defaults that would fail on every request."""
    voices = VoiceCache(options)
    _, factory = voices.load_factory(voices.default_name)
    Converter(factory.voice, solver=factory, **options.get_converter_options())
    return ServerContext(options, voices)


@contextlib.asynccontextmanager
async def start_server(token: str, **options: Any) -> AsyncIterator[str]:
    """Serve on the running event loop, and yield the base URL. `options` are the fields of `ServerOptions`."""
    validate_token("token", token)
    context = await asyncio.to_thread(_load_context, ServerOptions().replace_validated(options))
    host, port = context.options.host, context.options.port
    runner = web.AppRunner(
        _create_application(context, token),
        logger=_LOGGER,
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,  # a client that disconnects stops its conversion
        shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            error_number = getattr(error, "errno", None) or 0
            cause = os.strerror(error_number) if error_number > 0 else "no such address"
            raise RtvcError(f"cannot listen on host '{host:.200}', port {port}: {cause}. Choose another.") from None
        address, port = runner.addresses[0][:2]
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    finally:
        await runner.cleanup()
        await context.close()


def serve(token: str, *, on_ready: Callable[[str], None] = lambda url: None, **options: Any) -> None:
    """Like `start_server`, but block until KeyboardInterrupt. `on_ready` receives the base URL."""
    stop_request = futures.Future[None]()

    async def serve_until_stopped() -> None:
        async with start_server(token, **options) as url:
            on_ready(url)
            await asyncio.wrap_future(stop_request)

    # The loop has its own thread, so that a signal cannot raise inside a request's handler.
    executor = futures.ThreadPoolExecutor(1, "server")
    result = executor.submit(asyncio.run, serve_until_stopped())
    executor.shutdown(wait=False)
    try:
        while not futures.wait([result], timeout=0.2).done:  # on Windows, only a timed wait can be interrupted
            pass
        result.result()
    finally:
        stop_request.set_result(None)
        futures.wait([result], timeout=4 * _SHUTDOWN_TIMEOUT_SECONDS)
