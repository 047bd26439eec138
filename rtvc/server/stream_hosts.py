"""Where streams are converted: in worker processes, or on threads of the server's own.

A conversion makes dozens of short kernel calls, and threads lose more time passing the GIL than they gain.
"""

import asyncio
import contextlib
import functools
import itertools
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rtvc.core.errors import RtvcError
from rtvc.core.module_command import build_module_command
from rtvc.server import stream_worker
from rtvc.server.options import ServerOptions
from rtvc.server.pcm_stream import BLOCKING_METHODS, PcmStream
from rtvc.server.voice_cache import VoiceCache

_WORKER_ENDED_MESSAGE = "the process that converted this stream has ended. Connect again."

type MethodCaller = Callable[..., Awaitable[Any]]  # takes the name of a PcmStream method, and its arguments


class ThreadHost:
    """Streams share a GPU's step only while their threads wait for it together."""

    def __init__(self, voices: VoiceCache, thread_count: int) -> None:
        self._voices, self._executor = voices, ThreadPoolExecutor(thread_count, "stream")

    @contextlib.asynccontextmanager
    async def open_stream(self) -> AsyncIterator[MethodCaller]:
        stream, loop = PcmStream(self._voices), asyncio.get_running_loop()

        def call_method(name: str, *arguments: Any) -> Awaitable[Any]:
            executor = None if name in BLOCKING_METHODS else self._executor
            return loop.run_in_executor(executor, getattr(stream, name), *arguments)

        yield call_method

    async def close(self) -> None:
        await asyncio.to_thread(self._executor.shutdown, cancel_futures=True)


class _Worker:
    """Each stream has at most two requests outstanding, which bounds the pipe's buffer."""

    def __init__(self, process: asyncio.subprocess.Process, voices: VoiceCache) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self.stream_count = process, process.stdin, 0
        self._request_ids, self._results = itertools.count(), dict[int, asyncio.Future[Any]]()
        self._reader = asyncio.create_task(self._read_replies(process.stdout))
        self.send_message(voices)

    @property
    def is_running(self) -> bool:
        return not self._reader.done()

    async def _read_replies(self, replies: asyncio.StreamReader) -> None:
        try:
            while True:
                (length,) = stream_worker.HEADER.unpack(await replies.readexactly(stream_worker.HEADER.size))
                request_id, *outcome = pickle.loads(await replies.readexactly(length))
                if not (result := self._results.pop(request_id)).cancelled():
                    result.set_result(outcome)
        except asyncio.IncompleteReadError:
            for result in self._results.values():
                if not result.cancelled():
                    result.set_result((None, RtvcError(_WORKER_ENDED_MESSAGE)))

    def send_message(self, message: object) -> None:
        if self.is_running:
            self._requests.write(stream_worker.encode_message(message))

    async def call_method(self, stream_id: int, name: str, *arguments: Any) -> Any:
        if not self.is_running:
            raise RtvcError(_WORKER_ENDED_MESSAGE)
        self._results[request_id := next(self._request_ids)] = result = asyncio.get_running_loop().create_future()
        self.send_message((request_id, stream_id, name, arguments))
        value, error = await result
        if error:
            raise error
        return value

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        self._requests.close()
        await asyncio.gather(self._process.wait(), self._reader)


class ProcessHost:
    """Gives a stream to the least busy worker. Workers start when they are first needed, and again if one dies."""

    def __init__(self, voices: VoiceCache, max_worker_count: int) -> None:
        self._voices, self._max_worker_count, self._workers = voices, max_worker_count, list[_Worker]()
        self._stream_ids, self._start_lock = itertools.count(), asyncio.Lock()

    async def _select_worker(self) -> _Worker:
        self._workers = [worker for worker in self._workers if worker.is_running]
        if len(self._workers) < self._max_worker_count and all(worker.stream_count for worker in self._workers):
            command, environment = build_module_command(stream_worker.__name__)
            pipe = asyncio.subprocess.PIPE
            # In its own session, it does not receive the terminal's Ctrl-C.
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
            )
            self._workers.append(_Worker(process, self._voices))
        return min(self._workers, key=lambda worker: worker.stream_count)

    @contextlib.asynccontextmanager
    async def open_stream(self) -> AsyncIterator[MethodCaller]:
        async with self._start_lock:
            worker, stream_id = await self._select_worker(), next(self._stream_ids)
            worker.stream_count += 1
        try:
            yield functools.partial(worker.call_method, stream_id)
        finally:
            worker.stream_count -= 1
            worker.send_message((None, stream_id, None, ()))

    async def close(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._workers))


def create_stream_host(options: ServerOptions, voices: VoiceCache) -> ThreadHost | ProcessHost:
    if options.solver not in ("auto", "cpu"):
        return ThreadHost(voices, options.max_streams)
    return ProcessHost(voices, options.workers) if options.workers else ThreadHost(voices, 1)
