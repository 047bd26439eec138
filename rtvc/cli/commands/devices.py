"""`rtvc devices`: lists the audio devices."""

import argparse
import json

import msgspec

from rtvc.audio_io.device_selection import list_default_candidates
from rtvc.audio_io.devices import list_devices
from rtvc.cli.console import print_table
from rtvc.cli.options import add_json
from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable


class DeviceEntry(msgspec.Struct):
    """One element of `rtvc devices --json`."""

    index: int
    name: str
    api: str
    direction: str
    channels: int
    sample_rate: int
    default: bool
    label: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    devices = list_devices()
    defaults = list_default_candidates(devices, "input")[:1] + list_default_candidates(devices, "output")[:1]
    entries = [
        DeviceEntry(d.index, d.name, d.api, d.direction, d.channels, d.sample_rate, d in defaults, d.label)
        for d in sorted(devices, key=lambda device: device.direction)
    ]
    if args.json:
        print(json.dumps(msgspec.to_builtins(entries)))
    elif entries:
        rows = (
            [e.direction, e.index, make_printable(e.name), e.api, e.channels, e.sample_rate, "default" * e.default]
            for e in entries
        )
        print_table(["", "number", "name", "system", "channels", "Hz", ""], rows)
    else:
        raise RtvcError("no audio device was found. Plug one in, or hear rtvc without one: rtvc demo")
