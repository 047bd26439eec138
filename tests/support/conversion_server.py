"""The conversion server on a thread of the test process, and clients for it."""

import asyncio
import contextlib
import json
import queue
import socket
import threading
import urllib.error
import urllib.request
from urllib.parse import urlencode, urlsplit

import aiohttp

from rtvc.server.application import start_server

TOKEN = "0123456789abcdef"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
RATE = 16_000


@contextlib.contextmanager
def run_server(**options):
    """Yield the base URL of a server on a free loopback port."""
    results, stop_event = queue.SimpleQueue(), threading.Event()

    async def serve_until_stopped():
        async with start_server(TOKEN, port=0, **options) as url:
            results.put(url)
            await asyncio.to_thread(stop_event.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve_until_stopped()])
    thread.start()
    try:
        yield results.get(timeout=300)
    finally:
        stop_event.set()
        thread.join()


def send_request(url, body=None, headers=HEADERS):
    """Return the status and the body, decoded if it is JSON."""
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(url, body, headers), timeout=120
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else response.read()


def get_status(url):
    return send_request(f"{url}/v1/status")[1]


@contextlib.asynccontextmanager
async def open_stream(url, **query):
    """Yield the WebSocket and the server's first message. A query value of None omits the parameter."""
    query = {name: value for name, value in ({"sample_rate": RATE, "format": "f32le"} | query).items() if value}
    async with (
        asyncio.timeout(120),
        aiohttp.ClientSession(headers=HEADERS) as session,
        session.ws_connect(f"{url}/v1/stream?{urlencode(query)}") as websocket,
    ):
        yield websocket, await websocket.receive_json()


def open_raw_request(url, request_line, **headers):
    """Send a request's head on a plain socket, for a client that then stalls."""
    address, connection = urlsplit(url), socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(120)
    connection.connect((address.hostname, address.port))
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in (HEADERS | {"Host": "x"} | headers).items()]
    connection.sendall("\r\n".join([f"{request_line} HTTP/1.1", *lines, "", ""]).encode())
    return connection
