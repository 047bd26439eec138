"""Converting with the current voice and parameters: a clip to compare before and after, or whole files."""

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.panel.context import CONTEXT_KEY, PanelContext
from rtvc.panel.limits import MAX_CLIP_SECONDS, PREVIEW_CAPTURE_SECONDS
from rtvc.panel.routes.actions import register_action
from rtvc.panel.routes.voices import WAV_HEADERS, create_download
from rtvc.panel.tasks import BackgroundTask
from rtvc.panel.temporary_files import get_single_file, list_files
from rtvc.settings.schema import FileConversionOptions

routes = web.RouteTableDef()


@register_action(routes)
async def start_preview(context: PanelContext, *, upload: str | None = None) -> None:
    """Convert an uploaded file, or else the next seconds of the microphone. This cancels the previous preview."""

    async def run_preview(task: BackgroundTask) -> str:
        task.message = "" if path else "Speak now…"
        clip = path or await context.capture_input(PREVIEW_CAPTURE_SECONDS)
        task.message = f"Converting, up to the first {MAX_CLIP_SECONDS} seconds…"
        settings = context.controller.settings
        await task.run_job("convert_preview", clip, settings.voice, settings.get_converter_options(), task.directory)
        return f"Voice: {settings.voice}."

    path = get_single_file(context.files.get_upload(upload)) if upload else None
    upload_directory = context.files.claim_upload(upload) if upload else None
    task = BackgroundTask(context.files, path.name if path else "the microphone", run_preview, upload_directory)
    await context.set_task("preview", task)


@routes.get(r"/results/{id}/{name:(?:before|after)\.wav}")
async def get_preview_clip(request: web.Request) -> web.FileResponse:
    task = request.app[CONTEXT_KEY].tasks.get("preview")
    if not task or task.id != request.match_info["id"]:
        raise web.HTTPNotFound
    return web.FileResponse(task.directory / request.match_info["name"], headers=WAV_HEADERS)


@register_action(routes)
async def start_conversion(
    context: PanelContext, *, upload: str, format: str = "same", loudness: float | None = None
) -> None:
    async def convert_upload(task: BackgroundTask) -> str:
        task.download_path, summary = await task.run_job(
            "convert_upload", settings.voice, directory, task.directory, options
        )
        return str(summary)

    settings, previous_task = context.controller.settings, context.tasks.get("conversion")
    options = settings.get_conversion_parameters() | {"format": format, "loudness": loudness}
    FileConversionOptions().replace_validated(options)
    if previous_task and previous_task.state == "running":
        context.files.delete_upload(upload)
        raise RtvcError(f"the conversion of '{previous_task.name}' is still running. Wait for it, or cancel it.")
    files = list_files(directory := context.files.claim_upload(upload))
    name = files[0].name if len(files) == 1 else f"{len(files)} files"
    await context.set_task("conversion", BackgroundTask(context.files, name, convert_upload, directory))


@routes.get("/download/{id}")
async def download_conversion(request: web.Request) -> web.FileResponse:
    task = request.app[CONTEXT_KEY].tasks.get("conversion")
    if not task or task.id != request.match_info["id"] or not task.download_path:
        raise web.HTTPNotFound
    return create_download(task.download_path)
