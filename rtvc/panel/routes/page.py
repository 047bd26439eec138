"""The page and its static files."""

from pathlib import Path

from aiohttp import web

routes = web.RouteTableDef()
_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
_CONTENT_TYPES = {".css": "text/css", ".js": "text/javascript"}  # the Windows registry may give wrong ones


@routes.get("/")
async def get_page(request: web.Request) -> web.Response:
    html = (_STATIC_DIRECTORY / "index.html").read_text("utf-8")
    return web.Response(text=html.replace("{{token}}", request.query["token"]), content_type="text/html")


@routes.get(r"/static/{token}/{name:[a-z]+\.(?:css|js)}")
async def get_static_file(request: web.Request) -> web.Response:
    if not (path := _STATIC_DIRECTORY / request.match_info["name"]).is_file():
        raise web.HTTPNotFound
    return web.Response(text=path.read_text("utf-8"), content_type=_CONTENT_TYPES[path.suffix])
