"""`rtvc convert`: files, directory trees, videos and pipes."""

import argparse
import collections
import sys
from pathlib import Path
from typing import Any, BinaryIO

from rtvc.cli.compiling import report_compilation
from rtvc.cli.console import show_progress
from rtvc.cli.interruption import call_interruptibly
from rtvc.cli.options import FILE_SETTING_NAMES, add_file_settings, add_options, load_file_settings, parse_given_options
from rtvc.conversion.batch import convert_files
from rtvc.conversion.file_converter import convert_stream
from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable
from rtvc.settings.schema import FileConversionOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, directories, or - for standard input")
    parser.add_argument(
        "--out",
        required=True,
        metavar="OUTPUT",
        help="a file, a directory that mirrors the inputs, or - for standard output",
    )
    add_file_settings(parser)
    add_options(parser, FileConversionOptions, FileConversionOptions.describe_settings().keys() - FILE_SETTING_NAMES)


def _get_stream_or_path(argument: str, stream: Any, stream_name: str) -> BinaryIO | Path:
    if argument != "-":
        return Path(argument)
    if stream is None or stream.isatty():
        raise RtvcError(f"'-' means standard {stream_name}, which is not a pipe or a file here. Redirect it.")
    return stream.buffer


def _convert_pipe(args: argparse.Namespace, voice: str, options: dict[str, Any]) -> int:
    if len(args.inputs) > 1 or (args.inputs[0] != "-" and Path(args.inputs[0]).is_dir()):
        raise RtvcError("with '-', give one input: a file, or '-' itself.")
    source = _get_stream_or_path(args.inputs[0], sys.stdin, "input")
    output = _get_stream_or_path(args.out, sys.stdout, "output")
    with report_compilation(), show_progress("Converting", enabled=args.inputs != ["-"]) as report:
        call_interruptibly(lambda: convert_stream(voice, source, output, report=report, **options))
    return 0


def run(args: argparse.Namespace) -> int:
    if "bitrate" in args:
        args.bitrate = args.bitrate.lower().removesuffix("k")  # as FFmpeg spells it
    settings = load_file_settings(args)
    options = parse_given_options(args, FileConversionOptions)
    options |= {name: getattr(settings, name) for name in FILE_SETTING_NAMES}
    voice = options.pop("voice")
    if "" in (*args.inputs, args.out):
        raise RtvcError("a path is empty. Give '.' for the current directory.")
    if "-" in (*args.inputs, args.out):
        return _convert_pipe(args, voice, options)
    with report_compilation(), show_progress("Converting") as report:
        results = call_interruptibly(lambda: convert_files(voice, args.inputs, args.out, report=report, **options))
    counts = collections.Counter(result.status for result in results)
    if finished_count := len(results) - counts["failed"]:
        note = f" ({counts['up-to-date']} already up to date)" if counts["up-to-date"] else ""
        print(f"Converted {finished_count} of {len(results)} to {make_printable(args.out)}{note}")
    return 1 if counts["failed"] else 0
