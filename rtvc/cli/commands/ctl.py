import argparse
import json
import os
import time

from rtvc.cli.status import format_status_line
from rtvc.session.control_socket import send_control
from rtvc.voice.blend_syntax import map_voice_names

_CONTROL_HELP = """mute, bypass, gate, keep-melody, monotone, whisper, record [on|off]; unmute; push-to-talk on|off;
record FILE; preset NAME|off; save-preset NAME; scale NAME; key NOTE;
voice NAME; next; previous; prepare NAME; pitch, formant, gain, sharpen, ambience NUMBER|up|down;
reset; relearn; status; stop"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("control", metavar="CONTROL", help=_CONTROL_HELP)
    parser.add_argument("value", nargs="?", metavar="VALUE", help="a switch without one toggles")
    parser.add_argument("--json", action="store_true", help="print the status as JSON")


def _resolve_paths(word: str, value: str) -> str:
    """Make the paths in `value` absolute, since the session may have another working directory."""
    if word == "record" and value not in ("on", "off", "toggle"):
        return os.path.realpath(value)
    if word in ("voice", "prepare"):
        return map_voice_names(value, lambda voice: os.path.realpath(voice) if os.path.isfile(voice) else voice)
    return value


def run(args: argparse.Namespace) -> None:
    process_start_time = time.time() - time.process_time()  # an upper bound
    word, value = args.control.replace("_", "-"), args.value
    status = send_control(word, value and _resolve_paths(word, value), process_start_time)
    print(json.dumps(status) if args.json else format_status_line(status))
