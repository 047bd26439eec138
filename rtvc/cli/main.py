"""The command line. Each command is a module with `add_arguments` and `run`, imported only when it is requested."""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rtvc.cli.interruption import INTERRUPTED_STATUS, InterruptHandler, exit_without_waiting
from rtvc.core.errors import OverwriteError, RtvcError
from rtvc.core.garbage_collection import raise_gc_threshold
from rtvc.core.text import make_printable
from rtvc.core.version import VERSION

COMPILING_MESSAGE = "Compiling for this machine. This happens once, and takes a few seconds."
_COMMANDS = {
    "live": "convert the microphone",
    "panel": "convert the microphone, with controls in the browser",
    "demo": "hear a sample before and after, with no microphone",
    "convert": "convert recordings, videos or a pipe",
    "train": "make a voice from recordings (also: rtvc-train)",
    "record": "make a voice by speaking into the microphone",
    "voices": "list, describe, rename or delete voices, or save a blend",
    "presets": "list, save or delete presets",
    "devices": "list the microphones and outputs",
    "virtual-mic": "create or remove the virtual microphone",
    "ctl": "control a running rtvc from another program",
    "serve": "convert streams and files for other programs over WebSocket and HTTP",
    "eval": "score a voice against the target's own recordings",
    "profile": "show where the delay and the CPU time go",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {make_printable(message)}. See {self.prog} --help.\n")


def print_error(message: object) -> None:
    if isinstance(message, OverwriteError):
        message = message.format_message("--overwrite")
    with contextlib.suppress(OSError):  # the terminal may have closed
        print(f"rtvc: {make_printable(message)}", file=sys.stderr)


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    arguments = arguments[1:] if arguments and arguments[0] == "--" else arguments
    parser = _Parser(prog="rtvc", description="A real-time voice changer for an ordinary CPU.", suggest_on_error=True)
    parser.add_argument("--version", action="version", version=f"rtvc {VERSION}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command = importlib.import_module(f"rtvc.cli.commands.{name.replace('-', '_')}")
            command.add_arguments(subparser)
            subparser.set_defaults(run_command=command.run)
    args = parser.parse_args(arguments or ["--help"])
    if "run_command" not in args:
        parser.error("the command must come first")
    return args


def _discard_unwritable_output() -> None:
    """Otherwise the interpreter tries to flush it again at exit, and prints the exception."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A termination signal ends the process."""
    # The matrices are small. Idle BLAS threads would spin against the audio threads, and starting them takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    raise_gc_threshold()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    interrupt_handler = InterruptHandler()
    with interrupt_handler.install():
        try:
            args = _parse_arguments(sys.argv[1:] if arguments is None else arguments)
            interrupt_handler.has_started = True
            status = args.run_command(args) or 0
            print(end="", flush=True)  # so that a failure to write is reported below
        except RtvcError as error:
            print_error(error)
            return 1
        except KeyboardInterrupt:
            print_error("interrupted.")
            if interrupt_handler.interrupt_time is not None:
                exit_without_waiting(INTERRUPTED_STATUS)
            return INTERRUPTED_STATUS
        except OSError as error:
            if not isinstance(error, BrokenPipeError):  # that one means that the reader of our output has finished
                print_error(f"{error.filename or 'input or output failed'}: {error.strerror or error}.")
            _discard_unwritable_output()
            return 1
    return status


def train_main() -> int:
    return main(["train", *sys.argv[1:]])
