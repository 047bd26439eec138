"""The state that the panel's routes share."""

import asyncio
import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import fold_name
from rtvc.panel.catalog import describe_drafts, describe_voices
from rtvc.panel.tasks import BackgroundTask, TaskKind
from rtvc.panel.temporary_files import TemporaryFileStore
from rtvc.session.capture import capture_input
from rtvc.session.controller import SessionController
from rtvc.voice.presets import list_presets


@dataclass
class OpenPromptList:
    name: str
    paired: bool
    prompts: list[tuple[Path, str, Path | None]]  # the fields of training.prompts.Prompt, whose module loads numba
    clip_directory: Path  # the target's sentences, as INDEX.wav


@dataclass
class PanelContext:
    """Only the event loop's thread changes it."""

    controller: SessionController
    files: TemporaryFileStore
    revision: int = 0  # counts completed actions, so that a page can tell whether a state includes its request
    tasks: dict[TaskKind, BackgroundTask] = field(default_factory=dict)
    prompt_lists: dict[str, OpenPromptList] = field(default_factory=dict)
    previews: dict[tuple[Path, int], BackgroundTask] = field(default_factory=dict)  # by file and modification time
    device_labels: dict[str, list[str]] = field(default_factory=lambda: {"input": [], "output": []})
    notices: list[str] = field(default_factory=list)
    notice_state: str = ""  # the session state to which `notices` belong
    catalog: dict[str, Any] = field(default_factory=dict)

    def refresh_catalog(self) -> None:
        """Read the voices and takes from disk, where other programs may also change them."""
        self.catalog = {
            "voices": describe_voices(),
            "presets": list_presets(),
            "drafts": describe_drafts(),
            "prompt_lists": {
                key: [{"text": text, "recorded": take_path.exists()} for take_path, text, _ in prompt_list.prompts]
                for key, prompt_list in self.prompt_lists.items()
            },
        }

    async def set_task(self, kind: TaskKind, task: BackgroundTask | None) -> None:
        """Replace the task of this kind, and discard the previous one."""
        previous_task = self.tasks.pop(kind, None)
        if task:
            self.tasks[kind] = task
        if previous_task:
            await previous_task.discard()

    def get_training_name(self) -> str | None:
        task = self.tasks.get("training")
        return task.name if task and task.state == "running" else None

    def has_stale_training(self) -> bool:
        """Return whether the voice of a finished training has since been renamed or deleted."""
        task = self.tasks.get("training")
        return bool(task and task.state == "done" and all(v["name"] != task.name for v in self.catalog["voices"]))

    def require_not_training(self, name: str) -> None:
        if (training_name := self.get_training_name()) and fold_name(training_name) == fold_name(name):
            raise RtvcError(f"a voice called '{training_name}' is being trained. Wait for it, or cancel it.")

    def close_prompt_lists(self, name: str) -> None:
        for key in [key for key, entry in self.prompt_lists.items() if fold_name(entry.name) == fold_name(name)]:
            shutil.rmtree(self.prompt_lists.pop(key).clip_directory, ignore_errors=True)

    async def capture_input(self, seconds: float | None = None) -> tuple[Floats, int]:
        """Record `seconds` of the microphone, or else one sentence."""
        if self.controller.supervisor.state != "running":
            raise RtvcError("the microphone is not on. Press Start first.")
        cancel = threading.Event()
        try:
            return await asyncio.to_thread(capture_input, self.controller.supervisor, seconds=seconds, cancel=cancel)
        finally:
            cancel.set()


CONTEXT_KEY = web.AppKey("context", PanelContext)
