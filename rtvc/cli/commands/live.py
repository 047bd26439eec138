import argparse
import contextlib
import threading
import time
from pathlib import Path

from rtvc.audio_io.wav_recorder import check_recordable
from rtvc.cli.keyboard import capture_keypresses
from rtvc.cli.live_display import run_display
from rtvc.cli.options import add_settings, load_given_preset, load_overrides
from rtvc.core.errors import RtvcError
from rtvc.session import commands
from rtvc.session.control_socket import serve_control_socket
from rtvc.session.controller import SessionController

_KEY_BINDINGS: dict[str, commands.Command] = {
    "m": commands.SetMute(),
    "b": commands.SetBypass(),
    "v": commands.StepVoice(1),
    "r": commands.RelearnPitch(),
    "q": commands.Stop(),
    "]": commands.StepParameter("pitch", 1),
    "[": commands.StepParameter("pitch", -1),
    ".": commands.StepParameter("formant", 1),
    ",": commands.StepParameter("formant", -1),
    "+": commands.StepParameter("gain", 1),
    "=": commands.StepParameter("gain", 1),
    "-": commands.StepParameter("gain", -1),
}
_KEY_HELP = "Keys: m mute, b bypass, v next voice, [ ] pitch, , . formant, - + gain, r relearn pitch, q quit"
_POLL_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser)
    parser.add_argument("--record", type=Path, metavar="FILE", help="also save the output, as WAV")
    parser.add_argument("--muted", action="store_true", help="start muted, as for push-to-talk")


def run(args: argparse.Namespace) -> None:
    def handle_key(key: str) -> None:
        try:
            if command := _KEY_BINDINGS.get(key.lower()):
                controller.execute(command)
        except RtvcError as error:
            supervisor.notices.put(str(error))

    controller = SessionController(load_overrides(args), muted=args.muted)
    if preset := load_given_preset(args):
        controller.apply_preset(preset)
    supervisor, stop_display = controller.supervisor, threading.Event()
    controller.check_voice(controller.settings.voice)
    if controller.preferences_warning:
        supervisor.notices.put(controller.preferences_warning)
    if args.record:
        check_recordable(args.record)
        supervisor.recorder.start(args.record)
    display_thread = threading.Thread(target=run_display, args=(controller, stop_display), daemon=True)
    display_thread.start()
    with (
        contextlib.suppress(KeyboardInterrupt),
        supervisor,
        serve_control_socket(controller.execute_words),
        capture_keypresses(handle_key) as has_keyboard,
    ):
        while supervisor.state == "starting":
            time.sleep(_POLL_SECONDS)
        if has_keyboard and supervisor.state != "stopped":
            supervisor.notices.put(_KEY_HELP)
        while supervisor.state != "stopped":
            time.sleep(_POLL_SECONDS)
    stop_display.set()
    display_thread.join(0.5)
    if supervisor.error:
        if args.record and not supervisor.get_status().has_meters:
            args.record.unlink(missing_ok=True)  # it is empty, and would block the same command next time
        raise RtvcError(supervisor.error)
