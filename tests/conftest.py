import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command line does; it must precede NumPy's import

from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.cli.main import main
from rtvc.core.paths import SAMPLE_PATH
from tests.support.servers import Jack, Pulse
from tests.support.signals import SPEECH

hypothesis.settings.register_profile(
    "rtvc", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("rtvc")
_AUDIO_SERVER_FIXTURES = {"jack", "pulse", "sound_server"}


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run the real-time tests one at a time, on one worker: two at once would starve each other on two cores."""
    for item in items:
        is_real_time = item.get_closest_marker("real_time") or _AUDIO_SERVER_FIXTURES & set(item.fixturenames)
        if is_real_time and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("real-time"))


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """No test sees the developer's voices, running session, sound servers or sound cards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RTVC_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "rtvc-tests-none")
    monkeypatch.setenv("JACK_NO_START_SERVER", "1")
    monkeypatch.setenv("PULSE_SERVER", f"unix:{tmp_path}/none")
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(Path(__file__).with_name("no-devices.conf")))


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command in this process, and returns its status, stdout and stderr."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        return CommandResult(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def voice():
    return rtvc.load_voice("ljspeech")


@pytest.fixture(scope="session")
def sample():
    """The bundled synthetic speech, at 16 kHz."""
    return read_audio(SAMPLE_PATH, sample_rate=16_000)[0]


@pytest.fixture(scope="session")
def speakers():
    if not SPEECH.is_dir():
        pytest.skip("needs the recordings in ../shared/speech")
    return SPEECH / "speakers"


@pytest.fixture(scope="session")
def paired_voice(speakers):
    return rtvc.train_voice(speakers / "slt/train", speakers / "bdl/train")


@pytest.fixture
def jack(monkeypatch):
    with Jack(monkeypatch) as server:
        yield server


@pytest.fixture
def pulse(monkeypatch):
    with Pulse(monkeypatch) as server:
        yield server
