"""Admits only requests that carry the panel's token and come from its own origin."""

import contextlib
import os
import sys
import time
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from rtvc.core.authentication import generate_token, is_valid_token

_LAUNCH_CODE_SECONDS = 120
_FORBIDDEN_MESSAGE = (
    "This address is incomplete, or belongs to an earlier run of rtvc panel.\n"
    "Open the whole address shown in the terminal where rtvc panel is running."
)


def _find_peer_uid(request: web.Request) -> int | None:
    """Return the user that owns the client's end of the connection, where the system publishes it (Linux)."""
    if request.transport:
        ports = [f"{request.transport.get_extra_info(end)[1]:04X}" for end in ("peername", "sockname")]
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(OSError):
                for fields in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                    if [address[-4:] for address in fields[1:3]] == ports and fields[3] == "01":  # ESTABLISHED
                        return int(fields[7])
    return None


class Authenticator:
    """The token is part of every URL. A cookie would also be sent to servers on the host's other ports."""

    def __init__(self) -> None:
        self.token, self.port = generate_token(), 0
        self._launch_code, self._launch_deadline = "", 0.0

    def get_page_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    def create_launch_url(self) -> str:
        """Return a URL for a browser's command line, which other users can read. It redirects to the page once."""
        self._launch_code, self._launch_deadline = generate_token(), time.monotonic() + _LAUNCH_CODE_SECONDS
        return f"http://127.0.0.1:{self.port}/launch?code={self._launch_code}"

    def _redeem_launch_code(self, request: web.Request) -> bool:
        is_current = time.monotonic() < self._launch_deadline
        if not is_current or not is_valid_token(request.query.get("code", ""), self._launch_code):
            return False
        if sys.platform == "linux" and _find_peer_uid(request) not in (os.getuid(), 0, None):
            return False
        self._launch_deadline = 0.0
        return True

    @web.middleware
    async def authenticate_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host")
        is_own_host = host in (f"127.0.0.1:{self.port}", f"localhost:{self.port}")
        if is_own_host and request.headers.get("Origin", f"http://{host}") == f"http://{host}":
            if request.path == "/launch" and self._redeem_launch_code(request):
                raise web.HTTPFound(self.get_page_url())
            # A module's relative imports keep its path and drop its query, so static files have the token in the path.
            if is_valid_token(request.match_info.get("token") or request.query.get("token", ""), self.token):
                return await handler(request)
        return web.Response(status=403, text=_FORBIDDEN_MESSAGE)
