"""Training a voice, or adding to one, from uploaded recordings or from takes recorded at the microphone."""

import asyncio
import re
import time
from pathlib import Path
from typing import Any

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import match_name
from rtvc.panel.context import CONTEXT_KEY, OpenPromptList, PanelContext
from rtvc.panel.job_runner import run_job
from rtvc.panel.routes.actions import register_action
from rtvc.panel.routes.voices import WAV_HEADERS, install_file
from rtvc.panel.tasks import BackgroundTask
from rtvc.panel.temporary_files import list_files
from rtvc.settings.schema import TrainingOptions
from rtvc.voice.library import find_saved_voice, list_named_voices, resolve_new_voice_path
from rtvc.voice.metadata import read_metadata
from rtvc.voice.names import MAX_NAME_LENGTH, derive_unused_name
from rtvc.voice.takes import TakeStore, list_drafts

routes = web.RouteTableDef()


def _resolve_name(context: PanelContext, name: str, *, extend: bool) -> str:
    """Return the stored spelling of the saved voice to extend, or of an unused name or an unfinished voice's."""
    if not name:
        raise RtvcError("the voice has no name. Type one first.")
    context.require_not_training(name)
    if extend:
        return find_saved_voice(name).stem
    name = resolve_new_voice_path(name).stem
    TakeStore(name).retire_orphaned_takes()
    return match_name(name, list_drafts()) or name


def _require_idle_trainer(context: PanelContext) -> None:
    if name := context.get_training_name():
        raise RtvcError(f"the voice '{name}' is still being trained. Wait for it, or cancel it.")


def _resolve_upload_name(context: PanelContext, name: str, *, extend: bool) -> str:
    """Like `_resolve_name`, for training from an upload, which must not adopt an unfinished voice's takes."""
    name = _resolve_name(context, name, extend=extend)
    if name in list_drafts():
        raise RtvcError(f"there is an unfinished voice called '{name}'. Continue or discard it, or use another name.")
    _require_idle_trainer(context)
    return name


def _list_other_speakers(task: BackgroundTask, voice_path: Path) -> None:
    """Keep the upload for `train_other_speaker`, if training found several speakers in it."""
    if record := read_metadata(voice_path).training:
        task.details["other_speakers"] = [
            {"speaker": number, "speech_seconds": round(seconds)}
            for number, seconds in enumerate(record.speaker_seconds, 1)
            if number != (record.options.get("speaker") or 1)
        ]
        task.keeps_upload = bool(task.details["other_speakers"])


async def _start_training(
    context: PanelContext, name: str, job_name: str, *job_arguments: Any, extend: bool, upload: Path | None = None
) -> str:
    """Return the task's id. Without `upload`, the job trains on the takes."""

    async def train_and_install(task: BackgroundTask) -> str:
        output_path, store, start_time_ns = task.directory / "voice.rtvc", TakeStore(name), time.time_ns()
        base_path = find_saved_voice(name) if extend else None
        message: str = await task.run_job(job_name, output_path, base_path, *job_arguments)
        if base_path:
            store.mark_trained(store.get_trained_time_ns(base_path))  # before the file's modification time changes
        else:
            task.name = derive_unused_name(name, list_named_voices())  # another program may have taken the name
        install_file(output_path, base_path or resolve_new_voice_path(task.name), overwrite=extend)
        if not upload:
            store.mark_trained(start_time_ns)
            context.close_prompt_lists(name)
        elif not extend:
            _list_other_speakers(task, output_path)
        await asyncio.to_thread(context.controller.reload_voice, task.name)
        context.refresh_catalog()
        return message

    task = BackgroundTask(context.files, name, train_and_install, upload)
    await context.set_task("training", task)
    return task.id


@register_action(routes)
async def check_voice_name(context: PanelContext, *, name: str, paired: bool, extend: bool = False) -> None:
    """Raise the error that the name would cause after an upload."""
    (_resolve_name if paired else _resolve_upload_name)(context, name, extend=extend)


@register_action(routes)
async def train_from_upload(context: PanelContext, *, name: str, upload: str, extend: bool = False) -> str:
    name = _resolve_upload_name(context, name, extend=extend)
    directory = context.files.claim_upload(upload)
    return await _start_training(
        context, name, "train_from_files", list_files(directory), None, extend=extend, upload=directory
    )


@register_action(routes)
async def train_other_speaker(context: PanelContext, *, speaker: int) -> str:
    """Train a further voice from the upload of the latest training. `speaker` 1 is the one who spoke most."""
    TrainingOptions().replace_validated({"speaker": speaker})
    task = context.tasks.get("training")
    if not task or task.state != "done" or not task.keeps_upload or not task.upload_directory:
        raise RtvcError("those recordings are no longer here. Choose them again.")
    suffix = f" (speaker {speaker})"
    stem = re.sub(r" [(]speaker [0-9][)]$", "", task.name)[: MAX_NAME_LENGTH - len(suffix)]
    name = derive_unused_name(stem + suffix, [*list_named_voices(), *list_drafts()])
    directory, task.upload_directory = task.upload_directory, None
    files = list_files(directory)
    return await _start_training(context, name, "train_from_files", files, speaker, extend=False, upload=directory)


@register_action(routes, changes_catalog=True)
async def open_prompts(
    context: PanelContext, *, name: str, paired: bool, extend: bool = False, upload: str | None = None
) -> dict[str, Any]:
    """List the sentences to record. `upload` replaces a paired voice's target sentences."""
    name, files, notes = _resolve_name(context, name, extend=extend), context.files, list[str]()
    if paired and not upload and not TakeStore(name).has_targets():
        raise RtvcError("choose the folder of the target's sentences first.")
    context.close_prompt_lists(name)
    clip_directory = files.create_directory()
    with files.use_directory(files.claim_upload(upload) if upload and paired else None) as upload_directory:
        new_targets = list_files(upload_directory)
        prompts = await run_job("prepare_prompts", name, paired, new_targets, clip_directory, on_note=notes.append)
    context.prompt_lists[clip_directory.name] = OpenPromptList(name, paired, prompts, clip_directory)
    return {"key": clip_directory.name, "notes": list(map(files.strip_temporary_paths, notes))}


def _get_prompt_list(context: PanelContext, key: str, index: int = 0) -> OpenPromptList:
    if not (prompt_list := context.prompt_lists.get(key)):
        raise RtvcError("these sentences were closed or replaced in another tab. Open them again.")
    if not 0 <= index < len(prompt_list.prompts):
        raise RtvcError(f"'index' is {index}, but must be from 0 to {len(prompt_list.prompts) - 1}.")
    return prompt_list


@routes.get(r"/prompts/{key}/{index:\d{1,9}}/{kind:take|reference}")
async def get_prompt_clip(request: web.Request) -> web.FileResponse:
    index = int(request.match_info["index"])
    prompt_list = _get_prompt_list(request.app[CONTEXT_KEY], request.match_info["key"], index)
    is_take = request.match_info["kind"] == "take"
    path = prompt_list.prompts[index][0] if is_take else prompt_list.clip_directory / f"{index}.wav"
    return web.FileResponse(path, headers=WAV_HEADERS)


@register_action(routes, cancel_on_disconnect=True, changes_catalog=True)
async def record_take(context: PanelContext, *, key: str, index: int) -> None:
    """Closing the dialog or the tab cancels this, and the previous take stays."""
    take_path, _, reference_recording = _get_prompt_list(context, key, index).prompts[index]
    clip = await context.capture_input()
    with context.files.use_directory() as directory:
        await run_job("validate_take", directory / "take.wav", reference_recording, clip)
        _get_prompt_list(context, key)  # the voice may have been deleted meanwhile
        install_file(directory / "take.wav", take_path, overwrite=True)


@register_action(routes)
async def train_from_takes(context: PanelContext, *, key: str, extend: bool = False) -> str:
    prompt_list = _get_prompt_list(context, key)
    name = _resolve_name(context, prompt_list.name, extend=extend)
    _require_idle_trainer(context)
    return await _start_training(context, name, "train_from_takes", name, prompt_list.paired, extend=extend)


@register_action(routes, changes_catalog=True)
async def delete_draft(context: PanelContext, *, name: str) -> None:
    context.require_not_training(name)
    if not (store := list_drafts().get(name)):
        raise RtvcError(f"there is no unfinished voice '{name:.200}'.")
    context.close_prompt_lists(name)
    store.delete()
