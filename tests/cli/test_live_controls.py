"""The keys and the terminal output of `rtvc live`. The Windows console is a fake that follows its documentation."""

import importlib.util
import io
import os
import pty
import queue
import signal
import sys
import termios
import types

import pytest

from rtvc.cli import keyboard
from rtvc.cli.live_display import write_unbuffered
from rtvc.cli.main import main
from rtvc.dsp.resampling import resample
from tests.support.servers import get_status, run_live_process, wait_until
from tests.support.signals import RATE, measure_level_dbfs


def test_a_muted_start_push_to_talk_and_the_keys_work_with_a_blocked_terminal(jack, sample):
    speech = resample(sample[: 3 * RATE // 2], from_rate=RATE, to_rate=48_000)
    keys, terminal = pty.openpty()
    attributes = termios.tcgetattr(terminal)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with run_live_process(
        "--muted", "--voice", "cori", **streams, preexec_fn=lambda: os.login_tty(os.dup(terminal))
    ) as process:
        assert not jack.play(speech).any()
        os.write(keys, b"v]]\x1b[B.-")
        wait_until(lambda: get_status()["gain"] == -1)
        assert [get_status()[name] for name in ("voice", "pitch", "formant", "bypass")] == ["john", 2, 0.5, False]
        wait_until(lambda: b"dropouts" in os.read(keys, 65_536))
        termios.tcflow(terminal, termios.TCOOFF)
        assert main(["ctl", "push-to-talk", "on"]) == 0
        assert measure_level_dbfs(jack.play(speech)) > -40
        assert main(["ctl", "push-to-talk", "off"]) == 0
        assert get_status()["mute"]
        os.write(keys, b"q")
        assert process.wait(30) == 0
    assert termios.tcgetattr(terminal) == attributes
    os.close(keys)
    os.close(terminal)


def test_a_failed_start_leaves_no_empty_recording(capfd):
    assert main(["live", "--record", "take.wav"]) == 1
    assert "no microphone" in capfd.readouterr().err
    assert not os.path.exists("take.wav")


def test_ctrl_c_interrupts_on_the_windows_console(monkeypatch):
    """getwch returns Ctrl-C as "\\x03" without a signal, and an arrow key as "\\xe0" and then a letter."""
    console_input, pressed_keys = queue.SimpleQueue(), []
    windows_keyboard = importlib.util.module_from_spec(keyboard.__spec__)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setitem(sys.modules, "msvcrt", types.SimpleNamespace(getwch=console_input.get))
        keyboard.__spec__.loader.exec_module(windows_keyboard)
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), windows_keyboard.capture_keypresses(pressed_keys.append):
            for character in "b\xe0M\x03":
                console_input.put(character)
            wait_until(lambda: False)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert pressed_keys == ["b", "\xe0"]


def test_non_ascii_text_goes_through_the_windows_console_stream(monkeypatch):
    class FakeWindowsConsoleIO(io.RawIOBase):
        """As in PEP 528: it takes UTF-8 and displays UTF-16, and a write may be partial."""

        displayed = ""

        def writable(self):
            return True

        def write(self, data):
            self.displayed += (text := bytes(data).decode()[:8])
            return len(text.encode())

    console = FakeWindowsConsoleIO()
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BufferedWriter(console), encoding="utf-8"))
    write_unbuffered("Converting 'Mikrofon (Gerät)' to 'スピーカー'")
    assert console.displayed == "Converting 'Mikrofon (Gerät)' to 'スピーカー'"
