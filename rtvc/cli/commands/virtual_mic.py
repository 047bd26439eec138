"""`rtvc virtual-mic`: creates, removes or describes the virtual microphone."""

import argparse
import sys

from rtvc.audio_io.virtual_microphone import (
    VIRTUAL_MICROPHONE_NAME,
    create_virtual_microphone,
    list_recording_clients,
    remove_virtual_microphone,
)
from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("status", "create", "remove"), default="status")


def run(args: argparse.Namespace) -> None:
    if sys.platform != "linux":
        raise RtvcError(
            "on this system the virtual microphone is a driver. Install or uninstall VB-CABLE or BlackHole."
        )
    if args.action == "create":
        create_virtual_microphone()
    elif args.action == "remove":
        remove_virtual_microphone()
    if (clients := list_recording_clients()) is None:
        print("There is no virtual microphone.")
    else:
        users = make_printable(", ".join(clients)) or "no program"
        print(f"The virtual microphone '{VIRTUAL_MICROPHONE_NAME}' exists, and is in use by {users}.")
