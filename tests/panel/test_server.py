"""The panel's server, without a browser: authentication, invalid requests and clean-up."""

import http.client
import json
import os
import signal
import urllib.parse
from pathlib import Path

import psutil
import pytest

from tests.support.panel import list_temporary_files, run_panel_process
from tests.support.servers import wait_until

ROUTES = [
    "GET /",
    "GET /events",
    "GET /static/{token}/main.js",
    "GET /results/a/after.wav",
    "GET /prompts/a/0/take",
    "GET /download/a",
    "GET /preview",
    "GET /export",
    "GET /launch",
    "PUT /uploads/a",
    "POST /api/execute_command",
    "GET /nothing",
]
WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def get_token(panel):
    return panel.url.partition("token=")[2]


def send_request(panel, route, body=None, headers=(), **query):
    """Return the status, and the redirect's location or else the body."""
    query = {"token": get_token(panel)} | query
    method, path = route.format(token=urllib.parse.quote(query["token"])).split()
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(panel.url).netloc)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, f"{path}?{urllib.parse.urlencode(query)}", body, dict(headers))
    with connection.getresponse() as response:
        text = response.read().decode(errors="replace") if response.status != 101 else ""
    connection.close()
    return response.status, response.getheader("Location", text)


def create_upload(panel):
    key = json.loads(send_request(panel, "POST /api/create_upload", {})[1])["result"]
    assert send_request(panel, f"PUT /uploads/{key}", b"x", path="day1/take.wav")[0] == 200
    return key


def test_every_route_needs_the_token_host_and_origin_and_no_command_line_has_the_token(monkeypatch):
    Path("browser").write_text('#!/bin/sh\necho "$@" > url.part && mv url.part url.txt\n')
    Path("browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", os.path.abspath("browser"))
    with run_panel_process(open_browser=True) as panel:
        port, server = urllib.parse.urlsplit(panel.url).port, psutil.Process(panel.process.pid)
        assert send_request(panel, "GET /")[0] == 200
        assert send_request(panel, "GET /static/{token}/main.js")[0] == 200
        assert send_request(panel, "GET /events", headers=WEBSOCKET_HEADERS)[0] == 101
        origins = ("http://example.invalid", "null", "http://127.0.0.1:1")
        foreign_headers = [{"Host": f"example.invalid:{port}"}, *({"Origin": origin} for origin in origins)]
        for route in ROUTES:
            headers = WEBSOCKET_HEADERS if "events" in route else {}
            assert {send_request(panel, route, headers=headers, token=t)[0] for t in ("", "wrong", "é")} == {403}
            assert {send_request(panel, route, headers=headers | extra)[0] for extra in foreign_headers} == {403}
        assert [tuple(s.laddr) for s in server.net_connections() if s.status == "LISTEN"] == [("127.0.0.1", port)]

        wait_until(Path("url.txt").exists)
        launch_url = Path("url.txt").read_text().strip()
        command_lines = [process.as_dict(["cmdline"])["cmdline"] for process in (server, *server.children())]
        assert get_token(panel) not in launch_url + str(command_lines)
        code = launch_url.partition("code=")[2]
        assert send_request(panel, "GET /", token=code)[0] == 403
        assert send_request(panel, "GET /launch", token="", code=code) == (302, panel.url)
        assert send_request(panel, "GET /launch", token="", code=code)[0] == 403


def test_invalid_requests_are_refused_and_write_nothing(panel, tmp_path):
    Path("secret.rtvc").write_text("secret")
    key = create_upload(panel)
    for path in (str(tmp_path / "escaped.wav"), "..\\..\\escaped.wav", "../escaped.wav", "..", ""):
        assert send_request(panel, f"PUT /uploads/{key}", b"x", path=path)[0] == 400
    requests = [
        ("execute_command", b"[" * 5000),
        ("execute_command", {"command": {"type": "Unknown"}}),
        ("execute_command", {"command": {"type": "SetParameter", "name": "gain", "value": 99}}),
        ("execute_command", {"command": {"type": "SetParameter", "name": "voice", "value": "secret.rtvc"}}),
        ("execute_command", {"command": {"type": "SetDevices", "changes": {"voice": "secret.rtvc"}}}),
        ("create_upload", {"total_bytes": 10**9 + 1}),
        ("record_take", {"key": "a", "index": "0"}),
        ("delete_voice", {"voice": "john"}),
    ]
    for name in ("../../secret", str(tmp_path / "secret.rtvc")):
        assert send_request(panel, "GET /export", voice=name)[0] == 400
        assert send_request(panel, "GET /preview", voice=name)[0] == 400
        requests += [
            ("delete_voice", {"voice": name}),
            ("delete_draft", {"name": name}),
            ("execute_command", {"command": {"type": "SelectVoice", "voice": name}}),
            ("execute_command", {"command": {"type": "RecordToFile", "path": f"{name}.wav"}}),
            ("train_from_upload", {"name": name, "upload": key}),
            ("open_prompts", {"name": name, "paired": True, "upload": key}),
        ]
    for action, body in requests:
        assert send_request(panel, f"POST /api/{action}", body)[0] == 400, (action, body)
    assert send_request(panel, "GET /static/{token}/..%2Fserver.py")[0] == 404
    oversized = {"Content-Length": str(10**9)}
    assert send_request(panel, f"PUT /uploads/{key}", headers=oversized, path="big.wav")[0] == 413
    assert [path.name for path in tmp_path.rglob("*") if path.suffix in (".wav", ".rtvc")] == ["secret.rtvc"]


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_uploads_are_removed_when_a_signal_ends_the_process_group(panel, signal_number):
    create_upload(panel)
    assert len(list_temporary_files()) == 1
    os.killpg(panel.process.pid, signal_number)
    wait_until(lambda: not list(Path("temporary").glob("rtvc-panel-*")))


def test_a_start_removes_what_a_power_failure_left_but_not_a_running_panels_uploads(panel):
    create_upload(panel)
    Path("temporary/rtvc-panel-old/0123").mkdir(parents=True)
    for name in ("owner.lock", "0123/old.wav"):
        Path("temporary/rtvc-panel-old", name).touch()
    with run_panel_process():
        assert [path.name for path in list_temporary_files()] == ["take.wav"]
