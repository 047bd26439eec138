import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc.cli.main import main
from tests.support.conversion_server import RATE, TOKEN, send_request
from tests.support.servers import RTVC

MANUAL_PATH = Path(__file__).parents[2] / "docs/server.md"


@pytest.mark.parametrize("path", ["/v1/status", "/v1/stream", "/v1/convert", "/"])
@pytest.mark.parametrize(
    ("query", "headers"), [("", {}), ("?token=", {}), ("?token=%ff", {}), ("", {"Authorization": f"Bearer {TOKEN}x"})]
)
def test_every_route_needs_the_token(url, path, query, headers):
    assert send_request(url + path + query, b"x" if "convert" in path else None, headers)[0] == 401


def test_status_states_the_limits(url):
    status, body = send_request(f"{url}/v1/status?token={TOKEN}", headers={})
    assert status == 200
    assert body["limits"]["max_streams"] == 3
    assert body["default_voice"] in body["voices"]


def test_documented_client_runs_against_the_command(sample):
    Path("client.py").write_text(re.search(r"```python\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)[1])
    soundfile.write("in.wav", sample[:RATE], RATE, "PCM_16")
    environment = {name: value for name, value in os.environ.items() if name != "RTVC_TOKEN"}
    command = [*RTVC, "serve", "--port", "0", "--voice", "cori", "--gain", "-3"]
    with subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as server:
        try:
            address = next(match[0] for line in server.stdout if (match := re.search(r"127\.0\.0\.1:\d+", line)))
            environment["RTVC_TOKEN"] = next(server.stdout).split()[-1]
            client_command = [sys.executable, "client.py", f"ws://{address}", "in.wav", "out.wav"]
            subprocess.run(client_command, env=environment, check=True, timeout=120)
        finally:
            server.terminate()
        assert "Traceback" not in server.communicate(timeout=60)[1]
    converter = rtvc.Converter("cori", RATE, gain=-3)
    expected = np.concatenate([converter.process(soundfile.read("in.wav")[0]), converter.flush()])
    np.testing.assert_allclose(soundfile.read("out.wav")[0], expected, atol=1e-4)


def test_port_in_use_is_one_clear_line(url, capsys):
    assert main(["serve", "--port", str(urlsplit(url).port)]) == 1
    assert re.search(r"rtvc: cannot listen on host '127.0.0.1', port \d+: .*in use", capsys.readouterr().err)


@pytest.mark.parametrize("token", ["", "short", "a token with spaces in it"])
def test_weak_token_is_refused(token, monkeypatch, capsys):
    monkeypatch.setenv("RTVC_TOKEN", token)
    assert main(["serve", "--port", "0"]) == 1
    assert "'RTVC_TOKEN' must have at least 16" in capsys.readouterr().err
