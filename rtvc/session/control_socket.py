"""Carries `rtvc ctl` requests to the running sessions of the same user.

Each session listens on a Unix socket or a named pipe, never a network port, and publishes its address and a random
key in a file of its own that only the user can read. Messages are JSON. The client's start-up time is the latency
of a hotkey, so this module imports neither msgspec nor NumPy.
"""

import contextlib
import json
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from rtvc.core.errors import RtvcError
from rtvc.core.paths import get_data_directory

type Reply = dict[str, Any]
type RequestHandler = Callable[[str, str | None, float | None], Reply]

_MAX_MESSAGE_BYTES = 2**16
_STATUS_TIMEOUT_SECONDS = 2.0  # a suspended session accepts a connection and never replies
_COMMAND_TIMEOUT_SECONDS = 20.0
_MUTE_WORDS = ("mute", "unmute", "push-to-talk")
_CONNECTION_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, AuthenticationError)
_NOT_RUNNING = "rtvc is not running for this user. Start it with: rtvc live"


def _list_address_directories() -> list[Path]:
    """Return the usual directory, then the fallback for a data directory that is read-only or full."""
    data_directory = get_data_directory().absolute()
    fallback_name = f"rtvc-running-{zlib.crc32(os.fsencode(data_directory)):08x}"
    # Not tempfile.gettempdir(), which fails on a full disk and depends on variables that a hotkey's shell may lack.
    temporary_directory = os.environ.get("TEMP", ".") if sys.platform == "win32" else "/tmp"
    return [data_directory / "running", Path(temporary_directory, fallback_name)]


def _is_own_directory(directory: Path) -> bool:
    try:
        status = directory.lstat()
    except OSError:
        return False
    return sys.platform == "win32" or status.st_uid == os.getuid()


def _list_address_files() -> list[Path]:
    """Return one file per session, the latest first."""
    directories = filter(_is_own_directory, _list_address_directories())
    paths = (path for directory in directories for path in directory.glob("control-*.json"))
    return sorted(paths, key=lambda path: path.name, reverse=True)


def _send_request(address_path: Path, *request: Any) -> Reply:
    entry = json.loads(address_path.read_bytes())
    try:
        connection = Client(entry["address"], authkey=bytes.fromhex(entry["key"]))
    except FileNotFoundError, ConnectionRefusedError:  # the session was killed
        address_path.unlink()
        raise
    with connection:
        connection.send_bytes(json.dumps(request).encode())
        return json.loads(connection.recv_bytes())


def _query_sessions(paths: list[Path], query: Callable[[Path], Reply], timeout_seconds: float) -> dict[Path, Reply]:
    """Run `query` on every session concurrently. Returns the replies in the order of `paths`; there is at least one."""

    def run_query(path: Path) -> None:
        with contextlib.suppress(*_CONNECTION_ERRORS):
            replies[path] = query(path)

    replies: dict[Path, Reply] = {}
    threads = [threading.Thread(target=run_query, args=[path], daemon=True) for path in paths]
    deadline = time.monotonic() + timeout_seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if not replies:
        is_suspended = any(thread.is_alive() for thread in threads)
        raise RtvcError("rtvc is not responding. Check its terminal." if is_suspended else _NOT_RUNNING)
    return {path: replies[path] for path in paths if path in replies}


def _select_primary_session(replies: dict[Path, Reply]) -> Path:
    """Return the latest session that is converting, or else the latest."""
    return next((path for path, reply in replies.items() if reply.get("state") == "running"), next(iter(replies)))


def _send_to_several_sessions(paths: list[Path], word: str, value: str | None, *request: Any) -> dict[Path, Reply]:
    """Send a mute command to every session, and any other command to the primary one."""

    def get_status(path: Path) -> Reply:
        return _send_request(path, "status")

    def mute_and_get_previous_status(path: Path) -> Reply:
        status = get_status(path)
        _send_request(path, "mute", "on")
        return status

    def send_command(path: Path) -> Reply:
        return _send_request(path, word, value, *request)

    is_toggle = word == "mute" and value in (None, "toggle")
    if (word, value) in (("mute", "on"), ("push-to-talk", "off")) or word == "status":
        return _query_sessions(paths, send_command, _STATUS_TIMEOUT_SECONDS)
    statuses = _query_sessions(
        paths, mute_and_get_previous_status if is_toggle else get_status, _STATUS_TIMEOUT_SECONDS
    )
    primary_path = _select_primary_session(statuses)
    if is_toggle:
        started_statuses = [status for status in statuses.values() if status["state"] != "stopped"]
        if not all(status["mute"] for status in started_statuses or statuses.values()):
            return {path: status | {"mute": True} for path, status in statuses.items()}
        value = "off"
    # Unmuting a secondary session that is in bypass would send the real voice unasked.
    recipients = [
        path
        for path, status in statuses.items()
        if path == primary_path or (word in _MUTE_WORDS and not (status["bypass"] and status["mute"]))
    ]
    return _query_sessions(recipients, send_command, _COMMAND_TIMEOUT_SECONDS)


def send_control(word: str, value: str | None = None, issued_at: float | None = None) -> Reply:
    """Send `rtvc ctl WORD [VALUE]` and return the primary session's status."""
    if len(paths := _list_address_files()) > 1:
        replies = _send_to_several_sessions(paths, word, value, issued_at)
    else:
        request = word, value, issued_at
        replies = _query_sessions(paths, lambda path: _send_request(path, *request), _COMMAND_TIMEOUT_SECONDS)
    reply = replies[_select_primary_session(replies)]
    if "refused" in reply:
        raise RtvcError(reply["refused"])
    return reply


def _publish_address(content: str) -> Path:
    from rtvc.core.safe_write import write_atomically  # the client does not need its imports

    for directory in _list_address_directories():
        path = directory / f"control-{time.time_ns():020}-{os.getpid()}.json"
        with contextlib.suppress(OSError, RtvcError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_own_directory(directory):
                with write_atomically(path, private=True) as temporary_path:
                    temporary_path.write_text(content)
                return path
    raise RtvcError(f"cannot write in {get_data_directory()}. Set RTVC_HOME to a writable directory.")


def _serve_connection(connection: Connection, key: bytes, handle_request: RequestHandler) -> None:
    """Authenticates here, not in `accept`, so that a stalled client cannot delay the next one."""
    with contextlib.suppress(*_CONNECTION_ERRORS), connection:
        deliver_challenge(connection, key)
        answer_challenge(connection, key)
        word, value, issued_at = [*json.loads(connection.recv_bytes(_MAX_MESSAGE_BYTES)), None, None][:3]
        try:
            reply = handle_request(str(word), None if value is None else str(value), issued_at)
        except RtvcError as error:
            reply = {"refused": str(error)}
        connection.send_bytes(json.dumps(reply).encode())


@contextlib.contextmanager
def serve_control_socket(handle_request: RequestHandler) -> Iterator[None]:
    """Call `handle_request(word, value, issued_at)`, in a new thread, for each request until the block ends."""

    def accept_connections() -> None:
        while not is_closed.is_set():
            with contextlib.suppress(OSError):
                thread = threading.Thread(target=_serve_connection, args=(listener.accept(), key, handle_request))
                thread.daemon = True
                threads[:] = [*filter(threading.Thread.is_alive, threads), thread]
                thread.start()

    key, is_closed, threads = os.urandom(32), threading.Event(), list[threading.Thread]()
    with Listener(backlog=128) as listener:
        path = _publish_address(json.dumps({"address": listener.address, "key": key.hex()}))
        threading.Thread(target=accept_connections, daemon=True).start()
        try:
            yield
        finally:
            is_closed.set()
            with contextlib.suppress(OSError):
                path.unlink()
                if path.parent.name != "running":
                    path.parent.rmdir()
            deadline = time.monotonic() + 1  # lets the reply to `stop` go out
            for thread in filter(threading.Thread.is_alive, threads[:]):
                thread.join(max(deadline - time.monotonic(), 0))
