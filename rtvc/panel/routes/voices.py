"""Previewing, exporting, importing, renaming and deleting voices, and saving blends."""

import asyncio
import shutil
import urllib.parse
from pathlib import Path

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import match_name
from rtvc.core.paths import SAMPLE_PATH
from rtvc.core.safe_write import write_atomically
from rtvc.panel.context import CONTEXT_KEY, PanelContext
from rtvc.panel.job_runner import run_job
from rtvc.panel.routes.actions import register_action
from rtvc.panel.tasks import BackgroundTask
from rtvc.panel.temporary_files import get_single_file
from rtvc.voice import management
from rtvc.voice.library import find_named_voice, list_named_voices, resolve_new_voice_path
from rtvc.voice.names import derive_unused_name, validate_name
from rtvc.voice.takes import TakeStore, list_drafts

routes = web.RouteTableDef()
WAV_HEADERS = {"Content-Type": "audio/wav"}


def create_download(path: Path) -> web.FileResponse:
    disposition = f"attachment; filename*=UTF-8''{urllib.parse.quote(path.name, errors='replace')}"
    return web.FileResponse(path, headers={"Content-Disposition": disposition})


def install_file(source: Path, destination: Path, *, overwrite: bool) -> None:
    with write_atomically(destination, overwrite=overwrite, keep_if_blocked=True) as temporary_path:
        shutil.copyfile(source, temporary_path)


@routes.get("/preview")
async def get_preview(request: web.Request) -> web.FileResponse:
    """Return the bundled sample in a voice. It is converted once for each version of the voice's file."""

    async def convert_sample(task: BackgroundTask) -> str:
        await task.run_job("convert_preview", SAMPLE_PATH, str(path), {}, task.directory)
        return ""

    context, path = request.app[CONTEXT_KEY], find_named_voice(request.query.get("voice", ""))
    key = path, path.stat().st_mtime_ns
    if key not in context.previews or context.previews[key].state == "failed":
        context.previews[key] = BackgroundTask(context.files, path.stem, convert_sample)
    await (task := context.previews[key]).wait_until_finished()
    if task.state != "done":
        raise RtvcError(task.message)
    return web.FileResponse(task.directory / "after.wav", headers=WAV_HEADERS)


@routes.get("/export")
async def export_voice(request: web.Request) -> web.FileResponse:
    return create_download(find_named_voice(request.query.get("voice", "")))


@register_action(routes, changes_catalog=True)
async def import_voice(context: PanelContext, *, upload: str) -> str:
    with context.files.use_directory(context.files.claim_upload(upload)) as directory:
        path = get_single_file(directory)
        await run_job("validate_voice_file", path)
        name = derive_unused_name(path.stem, [*list_named_voices(), *list_drafts(), context.get_training_name() or ""])
        TakeStore(name).retire_orphaned_takes()
        install_file(path, resolve_new_voice_path(name), overwrite=False)
    return name


@register_action(routes, changes_catalog=True)
async def save_blend(context: PanelContext, *, name: str) -> None:
    path = resolve_new_voice_path(name)
    context.require_not_training(path.stem)
    if match_name(path.stem, list_drafts()):
        raise RtvcError(f"an unfinished voice is called '{path.stem}'. Choose another name.")
    with context.files.use_directory() as directory:
        await run_job("copy_voice", context.controller.settings.voice, directory / path.name)
        TakeStore(path.stem).retire_orphaned_takes()
        install_file(directory / path.name, path, overwrite=False)


@register_action(routes, changes_catalog=True)
async def rename_voice(context: PanelContext, *, voice: str, new_name: str) -> None:
    name, new_name = find_named_voice(voice).stem, validate_name(new_name)
    if new_name != name:
        context.require_not_training(name)
        context.require_not_training(new_name)
        TakeStore(new_name).retire_orphaned_takes()
        new_name = management.rename_voice(name, new_name)
        context.close_prompt_lists(name)
        await asyncio.to_thread(context.controller.handle_voice_renamed, name, new_name)


@register_action(routes, changes_catalog=True)
async def delete_voice(context: PanelContext, *, voice: str) -> None:
    context.require_not_training(name := find_named_voice(voice).stem)
    management.delete_voice(name)
    context.close_prompt_lists(name)
    await asyncio.to_thread(context.controller.handle_voice_renamed, name, None)
