"""Uploads. One upload is a directory tree of the files that were chosen together."""

import re
from pathlib import Path

from aiohttp import web

from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import find_unused_path
from rtvc.panel.context import CONTEXT_KEY, PanelContext
from rtvc.panel.limits import MAX_UPLOAD_BYTES
from rtvc.panel.routes.actions import register_action

routes = web.RouteTableDef()
_SIZE_ERROR = f"those files total over {MAX_UPLOAD_BYTES / 1e9:g} GB, the limit. Choose fewer or shorter ones."


@register_action(routes)
async def create_upload(context: PanelContext, *, total_bytes: int = 0) -> str:
    if total_bytes > MAX_UPLOAD_BYTES:
        raise RtvcError(_SIZE_ERROR)
    return context.files.create_upload()


@register_action(routes)
async def delete_upload(context: PanelContext, *, upload: str) -> None:
    context.files.delete_upload(upload)


def _resolve_upload_path(directory: Path, relative_path: str) -> Path:
    """Return an unused path inside `directory`. A colon would name a drive or an alternate stream on Windows."""
    parts = re.split(r"[/\\]", re.sub(r"[:\x00-\x1f]", "_", relative_path))
    if not all(part.strip(". ") for part in parts):
        raise RtvcError(f"'{relative_path:.200}' is not a relative file path. Rename the file.")
    path = find_unused_path(directory.joinpath(*parts))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@routes.put("/uploads/{key}")
async def upload_file(request: web.Request) -> web.Response:
    files, key = request.app[CONTEXT_KEY].files, request.match_info["key"]
    if request.content_length is None or files.add_upload_bytes(key, request.content_length) > MAX_UPLOAD_BYTES:
        files.delete_upload(key)
        return web.json_response({"error": _SIZE_ERROR}, status=413)
    path = _resolve_upload_path(files.get_upload(key), request.query.get("path", ""))
    try:
        with path.open("xb") as file:
            async for chunk in request.content.iter_any():
                file.write(chunk)
    except BaseException:
        files.delete_upload(key)
        raise
    return web.json_response({"result": None})
