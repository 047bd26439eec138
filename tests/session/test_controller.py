"""SessionController and the control socket, in this process and without audio."""

import contextlib
import dataclasses
import json
import re
import stat
import subprocess
import sys
import threading
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import pytest

import rtvc
from rtvc.core.errors import RtvcError
from rtvc.session import commands, control_socket
from rtvc.session.control_socket import send_control, serve_control_socket
from rtvc.session.controller import SessionController
from rtvc.voice.preferences import load_preferences, update_preferences


def create_controller(state="running", *, overrides=None, **options):
    """The supervisor reports `state`, but starts no audio process."""
    controller = SessionController(overrides or {}, **options)
    controller.supervisor.state = state
    return controller


def execute(controller, *lines):
    return [controller.execute_words(*line.split()) for line in lines][-1]


@pytest.mark.parametrize("save_preferences", [False, True])
def test_parameters_belong_to_the_voice_with_or_without_saving(save_preferences):
    with update_preferences() as preferences:
        preferences.voice_parameters["cori"] = {"formant": 2, "gain": 6}
    controller = create_controller(overrides={"gain": -3}, save_preferences=save_preferences)
    for lines, expected in [
        (["pitch 5", "formant down"], (5, -0.5, -3)),
        (["voice JOHN"], (0, 0, -3)),
        (["previous"], (0, 2, -3)),
        (["gain up", "voice ljspeech"], (5, -0.5, -3)),
        (["voice john", "previous"], (0, 2, -2)),
        (["reset"], (0, 0, 0)),
    ]:
        status = execute(controller, *lines)
        assert (status["pitch"], status["formant"], status["gain"]) == expected
    expected_saved = {"pitch": 5, "formant": -0.5} if save_preferences else None
    assert load_preferences().voice_parameters.get("ljspeech") == expected_saved


def test_next_skips_voices_that_cannot_run_live_and_naming_one_is_an_error():
    voice = rtvc.load_voice(Path(__file__).parents[1] / "formats/2-any-speaker.rtvc")
    dataclasses.replace(voice, solver=dataclasses.replace(voice.solver, kind="dense")).save("home/voices/paper.rtvc")
    Path("home/voices/damaged.rtvc").write_text("x")
    voice.save("home/voices/zoe.rtvc")
    first, *_, last = (name for name in rtvc.list_named_voices() if name not in ("paper", "damaged", "zoe"))
    controller = create_controller(overrides={"solver": "cpu", "voice": last})
    with pytest.raises(RtvcError, match="slower than real time"):
        execute(controller, "voice paper")
    actual = [execute(controller, word)["voice"] for word in ("status", "next", "next", "previous", "previous")]
    assert actual == [last, "zoe", first, "zoe", last]


def test_a_voice_that_fails_to_load_restores_the_parameters_and_does_not_block_next():
    first, _, third, *_ = rtvc.list_named_voices()
    controller = create_controller(overrides={"voice": first})
    execute(controller, "pitch 4", "next")
    controller.supervisor.update_settings({"voice": first})  # as after a failed load
    controller.poll_notices()
    assert execute(controller, "status")["pitch"] == 4
    assert execute(controller, "next")["voice"] == third


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x", "not a control"),
        ("gain 99", "-40 to 24"),
        ("gain nan", "-40 to 24"),
        ("pitch", "no value"),
        ("mute maybe", "true or false"),
        ("voice nobody", "no voice"),
        ("push-to-talk", "no value"),
        ("bypass on", "stopped"),
        ("record", "stopped"),
    ],
)
def test_an_invalid_command_changes_nothing(line, message):
    controller = create_controller("stopped")
    expected = execute(controller, "status")
    with pytest.raises(RtvcError, match=message):
        execute(controller, line)
    assert execute(controller, "status") == expected


def test_a_change_of_device_clears_bypass():
    controller = create_controller()
    execute(controller, "bypass")
    assert not controller.execute(commands.SetDevices({"output": "Speakers"})).bypass


def test_record_toggles_with_a_new_timestamped_name_each_time(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_music_path", lambda: tmp_path)
    controller = create_controller()
    paths = [execute(controller, line)["recording"] for line in ["record"] * 4 + ["record on"] * 2 + ["record off"] * 2]
    assert [path is not None for path in paths] == [True, False, True, False, True, True, False, False]
    assert len(list(Path("rtvc").iterdir())) == 3
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d\.wav", Path(paths[0]).name)


def test_push_to_talk_stays_muted_when_the_release_overtakes_the_press():
    controller, press_time = create_controller(muted=True), time.time() - 0.05
    controller.execute_words("push-to-talk", "off")
    assert controller.execute_words("push-to-talk", "on", press_time)["mute"]
    assert not controller.execute_words("push-to-talk", "on", time.time() + 0.05)["mute"]
    assert controller.execute_words("push-to-talk", "off")["mute"]


def test_commands_work_when_the_data_directory_is_unwritable():
    Path("home").write_text("a file, so that nothing can be created under it")
    controller = create_controller(save_preferences=True)
    with serve_control_socket(controller.execute_words):
        assert send_control("pitch", "2")["pitch"] == 2
        assert send_control("mute")["mute"]
    assert "this run only" in controller.preferences_warning


def test_mute_reaches_the_first_session_while_a_second_runs_and_after_it_exits():
    first, second = create_controller(), create_controller(muted=True)
    with serve_control_socket(first.execute_words):
        with serve_control_socket(second.execute_words):
            for expected in (True, False):
                assert send_control("mute")["mute"] == expected
                assert [execute(c, "status")["mute"] for c in (first, second)] == [expected] * 2
            send_control("pitch", "3")
            assert [c.settings.pitch for c in (first, second)] == [0, 3]
            execute(first, "mute on", "bypass on")
            send_control("unmute")
            assert execute(first, "status")["mute"]
            second.supervisor.state = "stopped"
            assert send_control("status")["bypass"]
        execute(first, "unmute")
        assert send_control("mute")["mute"]
    with pytest.raises(RtvcError, match="not running"):
        send_control("status")


def test_mute_reaches_the_first_session_past_a_killed_one_and_an_unresponsive_one(monkeypatch):
    monkeypatch.setattr(control_socket, "_STATUS_TIMEOUT_SECONDS", 1)
    first, release = create_controller(), threading.Event()
    with serve_control_socket(first.execute_words), serve_control_socket(lambda *_: release.wait() and {}):
        (stale_path := Path("home/running/control-9.json")).write_text('{"address": "missing", "key": "00"}')
        with contextlib.suppress(RtvcError):  # a loaded machine may exceed the shortened timeout
            send_control("mute")
        release.set()
    assert execute(first, "status")["mute"]
    assert not stale_path.exists()


def test_only_the_holder_of_the_key_can_connect():
    with serve_control_socket(create_controller().execute_words):
        [path] = Path("home/running").iterdir()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with pytest.raises(AuthenticationError):
            Client(json.loads(path.read_text())["address"], authkey=b"wrong")
        assert send_control("status")["state"] == "running"
    assert not path.exists()


def test_ctl_imports_no_slow_library():
    script = "import sys, rtvc.cli.main as m; m.main(['ctl', 'mute']); print(*sys.modules)"
    with serve_control_socket(create_controller().execute_words):
        words = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    assert words[0] == "MUTED"
    assert {"msgspec", "numpy", "llvmlite", "rich", "asyncio"}.isdisjoint(words)
