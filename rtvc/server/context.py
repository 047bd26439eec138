"""What the routes share: options, voices, worker threads and admission limits."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.server.options import ServerOptions
from rtvc.server.stream_hosts import create_stream_host
from rtvc.server.voice_cache import VoiceCache


class RequestError(RtvcError):
    """A refusal with an HTTP status other than 400."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class AdmissionLimit:
    """Counts the requests in progress, on the event loop's thread."""

    def __init__(self, name: str, max_count: int) -> None:
        self._name, self._max_count, self.count = name, max_count, 0

    @contextlib.contextmanager
    def admit_request(self) -> Iterator[None]:
        if self.count >= self._max_count:
            message = f"the server is at its limit, {self._name}={self._max_count}. Try again later."
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, message)
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1


class ServerContext:
    """Streams, files and voice loading have separate threads, so that a long job never queues ahead of a stream."""

    def __init__(self, options: ServerOptions, voices: VoiceCache) -> None:
        self.options, self.voices = options, voices
        self.defaults = dataclasses.replace(options, voice=voices.default_name)
        self.sockets: set[web.WebSocketResponse] = set()
        self.stream_limit = AdmissionLimit("max_streams", options.max_streams)
        self.upload_limit = AdmissionLimit("max_uploads", options.max_uploads)
        self.stream_host = create_stream_host(options, voices)
        self.file_executor = ThreadPoolExecutor(max((os.process_cpu_count() or 1) // 2, 1), "file")

    async def close(self) -> None:
        await self.stream_host.close()
        await asyncio.to_thread(self.file_executor.shutdown, cancel_futures=True)


def abort_connection(request: web.Request) -> None:
    """Disconnect at once. Closing would wait for a stalled client to read what is buffered."""
    if request.transport:
        request.transport.abort()


async def run_to_completion(executor: ThreadPoolExecutor, job: Callable[[], None], cancel: Callable[[], None]) -> None:
    """Run `job` in a thread. If the caller is cancelled, call `cancel` and wait for the job to end."""
    future = executor.submit(job)
    result = asyncio.wrap_future(future)
    try:
        await asyncio.shield(result)
    except asyncio.CancelledError:
        cancel()
        if not future.cancel():
            await asyncio.gather(result, return_exceptions=True)
        raise
