"""Commands for the live session, its presets, and the device list."""

import asyncio

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.panel.context import PanelContext
from rtvc.panel.job_runner import run_job
from rtvc.panel.routes.actions import register_action
from rtvc.panel.tasks import TaskKind
from rtvc.session import commands
from rtvc.voice import presets
from rtvc.voice.blend_syntax import map_voice_names
from rtvc.voice.library import find_named_voice

routes = web.RouteTableDef()


@register_action(routes)
async def execute_command(context: PanelContext, *, command: commands.Command) -> None:
    """The page may name voices, but never a path."""
    match command:
        case commands.SelectVoice(voice) | commands.PrefetchVoice(voice):
            command = type(command)(map_voice_names(voice, lambda name: str(find_named_voice(name))))
        case commands.RecordToFile():
            raise RtvcError("the page cannot choose a recording's path. Use the Record button.")
    await asyncio.to_thread(context.controller.execute, command)


@register_action(routes, changes_catalog=True)
async def save_preset(context: PanelContext, *, name: str, overwrite: bool) -> None:
    await asyncio.to_thread(context.controller.execute, commands.SavePreset(name, overwrite))


@register_action(routes, changes_catalog=True)
async def delete_preset(context: PanelContext, *, name: str) -> None:
    if presets.delete_preset(name) == context.controller.supervisor.desired_state.preset:
        await asyncio.to_thread(context.controller.execute, commands.SelectPreset(None))


@register_action(routes)
async def refresh_devices(context: PanelContext) -> None:
    context.device_labels = await run_job("list_device_labels", module="rtvc.panel.device_job")


@register_action(routes)
async def cancel_task(context: PanelContext, *, kind: TaskKind) -> None:
    """Cancel a running task, or dismiss a finished one."""
    await context.set_task(kind, None)
