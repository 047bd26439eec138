"""Operations that outlive the request that starts them. Every open page shows their state."""

import asyncio
import shutil
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal

from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import create_write_error
from rtvc.panel.job_runner import run_job
from rtvc.panel.temporary_files import TemporaryFileStore

TaskKind = Literal["training", "preview", "conversion"]


class BackgroundTask:
    """Runs `operation(task)`, which returns the final message. `directory` holds its results until `discard`."""

    def __init__(
        self,
        files: TemporaryFileStore,
        name: str,
        operation: Callable[[BackgroundTask], Awaitable[str]],
        upload_directory: Path | None = None,
    ) -> None:
        self.name, self.message, self.progress = name, "", 0.0
        self.state: Literal["running", "done", "failed"] = "running"
        self.directory, self.upload_directory = files.create_directory(), upload_directory
        self.details: dict[str, Any] = {}  # further keys for the page
        self.keeps_upload = False  # until `discard`; otherwise the upload is deleted when the task ends
        self.download_path: Path | None = None
        self._files, self._notes = files, list[str]()
        self._task = asyncio.create_task(self._run(operation))

    @property
    def id(self) -> str:
        return self.directory.name

    def describe(self) -> dict[str, Any]:
        return self.details | {
            "id": self.id,
            "name": self.name,
            "state": self.state,
            "progress": round(self.progress, 2),
            "message": self.message,
            "notes": self._notes,
            "download_name": self.download_path and self.download_path.name,
        }

    async def run_job(self, function_name: str, *arguments: Any) -> Any:
        """Run a job whose progress and notes become this task's."""

        def set_progress(fraction: float) -> None:
            self.progress = fraction

        def add_note(note: str) -> None:
            self._notes = [*self._notes, self._files.strip_temporary_paths(note)]

        return await run_job(function_name, *arguments, on_progress=set_progress, on_note=add_note)

    async def wait_until_finished(self) -> None:
        await asyncio.wait([self._task])

    async def discard(self) -> None:
        """Cancel the task if it is running, and delete its files."""
        self._task.cancel()
        await self.wait_until_finished()
        self._remove_upload()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _remove_upload(self) -> None:
        if self.upload_directory:
            shutil.rmtree(self.upload_directory, ignore_errors=True)

    async def _run(self, operation: Callable[[BackgroundTask], Awaitable[str]]) -> None:
        try:
            self.message, self.state = await operation(self), "done"
        except Exception as error:
            if isinstance(error, OSError):
                error = create_write_error(error.filename or "a file", error)
            elif not isinstance(error, RtvcError):
                traceback.print_exc()
            self.message, self.state = self._files.strip_temporary_paths(str(error)), "failed"
        if not self.keeps_upload:
            self._remove_upload()
