"""POST /v1/convert: a whole file in, the converted file out."""

import asyncio
import contextlib
import dataclasses
import mimetypes
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from aiohttp import web

from rtvc.audio_io.formats import OUTPUT_FORMATS, OutputFormat
from rtvc.audio_io.reader import Recording
from rtvc.conversion.file_converter import FileConverter, check_encoding_options
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.server.context import RequestError, ServerContext, abort_connection, run_to_completion
from rtvc.server.options import ServerLimits, parse_query
from rtvc.settings.schema import FileConversionOptions

_CHUNK_BYTES = 2**16


class _SkippedPartRecorder(ProgressReporter):
    def __init__(self) -> None:
        self.reasons: list[str] = []

    def report_skipped(self, reason: str) -> None:
        self.reasons.append(reason)


def _hide_path(message: object, source: Path) -> str:
    return str(message).replace(str(source), "the upload")


@dataclasses.dataclass(frozen=True)
class _UploadConverter(FileConverter):
    """Limits the decoded duration, which neither a file's size nor its header bounds, and can be cancelled."""

    max_seconds: int
    cancelled: threading.Event = dataclasses.field(default_factory=threading.Event)

    def _check_duration(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            message = f"the upload is longer than max_upload_seconds={self.max_seconds}. Split it, or stream it."
            raise RequestError(HTTPStatus.CONTENT_TOO_LARGE, message)

    def _limit_blocks(self, blocks: Iterable[Floats], sample_rate: int) -> Iterator[Floats]:
        sample_count = 0
        for block in blocks:
            if self.cancelled.is_set():
                raise CancelledError
            sample_count += len(block)
            self._check_duration(sample_count / sample_rate)
            yield block

    @contextlib.contextmanager
    def open_source(self, source: Path | BinaryIO) -> Iterator[Recording]:
        with super().open_source(source) as recording:
            self._check_duration(recording.duration_seconds)
            yield dataclasses.replace(recording, blocks=self._limit_blocks(recording.blocks, recording.sample_rate))

    def convert_upload(self, source: Path, output: BinaryIO, output_format: OutputFormat) -> None:
        try:
            self.convert_to_stream(source, output, output_format, seekable=True)
        except RequestError:
            raise
        except RtvcError as error:
            raise RtvcError(_hide_path(error, source)) from None


def _check_upload_size(byte_count: int, limits: ServerLimits) -> None:
    if byte_count > 10**6 * limits.max_upload_mb:
        message = f"the upload is larger than max_upload_mb={limits.max_upload_mb}. Compress it, or stream it."
        raise RequestError(HTTPStatus.CONTENT_TOO_LARGE, message)


async def _receive_upload(request: web.Request, path: Path, limits: ServerLimits) -> None:
    with path.open("wb") as file:
        try:
            while chunk := await asyncio.wait_for(request.content.read(_CHUNK_BYTES), limits.timeout_seconds):
                _check_upload_size(file.tell() + len(chunk), limits)
                await asyncio.to_thread(file.write, chunk)
        except TimeoutError:
            message = f"the upload stalled for timeout_seconds={limits.timeout_seconds:g}. Send it again."
            raise RequestError(HTTPStatus.REQUEST_TIMEOUT, message) from None


async def _send_file(request: web.Request, response: web.StreamResponse, file: BinaryIO, limits: ServerLimits) -> None:
    response.content_length = file.seek(0, 2)
    file.seek(0)
    try:
        await response.prepare(request)
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            await asyncio.wait_for(response.write(chunk), limits.timeout_seconds)
    except TimeoutError, ConnectionError:
        abort_connection(request)


async def handle_file(context: ServerContext, request: web.Request) -> web.StreamResponse:
    limits, options = context.options, parse_query(FileConversionOptions, request.query, context.defaults)
    if not (output_format := OUTPUT_FORMATS.get(options.format or "wav")):
        raise RtvcError(f"'format' is '{options.format}', but must be one of {', '.join(OUTPUT_FORMATS)}.")
    check_encoding_options(output_format, options)
    if request.content_type.startswith("multipart/"):
        message = f"the body is {request.content_type}. Send the file's bytes as the whole body."
        raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
    _check_upload_size(request.content_length or 0, limits)
    with context.upload_limit.admit_request():
        _, factory = await asyncio.to_thread(context.voices.load_factory, options.voice)
        skipped_parts = _SkippedPartRecorder()
        converter = _UploadConverter(factory, options, skipped_parts, limits.max_upload_seconds)
        try:
            with tempfile.TemporaryDirectory(prefix="rtvc-serve-") as directory, tempfile.TemporaryFile() as output:
                await _receive_upload(request, source := Path(directory, "upload"), limits)
                await run_to_completion(
                    context.file_executor,
                    lambda: converter.convert_upload(source, output, output_format),
                    cancel=converter.cancelled.set,
                )
                source.unlink()
                headers = [("Rtvc-Skipped", _hide_path(reason, source)) for reason in skipped_parts.reasons]
                response = web.StreamResponse(headers=headers)
                response.content_type = mimetypes.types_map.get(output_format.suffixes[0], "application/octet-stream")
                await _send_file(request, response, output, limits)
                return response
        except ConnectionError:
            raise
        except OSError as error:
            message = f"the server cannot store the file ({error.strerror}). Free space in its temporary directory."
            raise RequestError(HTTPStatus.INSUFFICIENT_STORAGE, message) from None
