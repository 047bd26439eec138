"""Builds the panel's web application, and runs it until a signal arrives."""

import asyncio
import contextlib
import itertools
import signal
import threading
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler

from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import create_write_error
from rtvc.panel.authentication import Authenticator
from rtvc.panel.context import CONTEXT_KEY, PanelContext
from rtvc.panel.events import collect_notices, stream_events
from rtvc.panel.routes import conversion, page, session, training, uploads, voices
from rtvc.panel.temporary_files import TemporaryFileStore
from rtvc.session.commands import Start, Stop
from rtvc.session.control_socket import serve_control_socket
from rtvc.session.controller import SessionController

_POLL_SECONDS = 0.1
_POLLS_PER_CATALOG_REFRESH = 10
_MAX_THREADS = 64  # each running job holds one, and Mute must never queue behind them
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@web.middleware
async def _report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RtvcError as error:
        message = str(error)
    except OSError as error:
        message = str(create_write_error(error.filename or "a file", error))
    return web.json_response({"error": request.app[CONTEXT_KEY].files.strip_temporary_paths(message)}, status=400)


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def _create_application(context: PanelContext, authenticator: Authenticator) -> web.Application:
    application = web.Application(middlewares=[authenticator.authenticate_request, _report_errors])
    application[CONTEXT_KEY] = context
    application.on_response_prepare.append(_add_security_headers)
    application.router.add_get("/events", stream_events)
    for module in (page, session, voices, training, uploads, conversion):
        application.add_routes(module.routes)
    return application


@contextlib.contextmanager
def _catch_stop_signals() -> Iterator[list[int]]:
    """Yield a list of the signals received. A KeyboardInterrupt could otherwise abort a handler in mid-write."""
    received: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous_handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


async def _serve(
    context: PanelContext, port: int, open_browser: bool, on_listening: Callable[[str], None], signals: list[int]
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    authenticator = Authenticator()
    runner = web.AppRunner(
        _create_application(context, authenticator),
        access_log=None,
        shutdown_timeout=0.2,
        auto_decompress=False,
        handler_cancellation=True,
    )
    context.refresh_catalog()
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError, OverflowError:
            raise RtvcError(f"cannot listen on port {port}. Choose another, or omit it for any free port.") from None
        authenticator.port = runner.addresses[0][1]
        context.controller.execute(Start())
        with serve_control_socket(context.controller.execute_words):
            on_listening(authenticator.get_page_url())
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[authenticator.create_launch_url()], daemon=True).start()
            for poll_count in itertools.takewhile(lambda _: not signals, itertools.count(1)):
                await asyncio.sleep(_POLL_SECONDS)
                collect_notices(context)
                if poll_count % _POLLS_PER_CATALOG_REFRESH == 0:
                    context.refresh_catalog()
                    if context.has_stale_training():
                        await context.set_task("training", None)
    finally:
        context.controller.execute(Stop())
        await runner.cleanup()


def run_panel(
    controller: SessionController, *, port: int, open_browser: bool, on_listening: Callable[[str], None]
) -> None:
    """Start the session and serve the page until SIGINT, SIGTERM or SIGHUP. `on_listening` receives the page's URL."""
    with _catch_stop_signals() as signals, TemporaryFileStore() as files:
        asyncio.run(_serve(PanelContext(controller, files), port, open_browser, on_listening, signals))
