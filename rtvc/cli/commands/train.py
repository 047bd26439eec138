"""`rtvc train`, also installed as `rtvc-train`: a voice from recordings."""

import argparse
from pathlib import Path

from rtvc.audio_io.discovery import find_recordings
from rtvc.cli.compiling import report_compilation
from rtvc.cli.console import show_progress
from rtvc.cli.interruption import call_interruptibly
from rtvc.cli.options import add_options, parse_given_options
from rtvc.core.progress import format_duration_advice
from rtvc.core.safe_write import refuse_to_overwrite
from rtvc.core.text import make_printable
from rtvc.settings.schema import TrainingOptions
from rtvc.training.trainer import train_voice
from rtvc.voice.library import check_voice_output_path, find_voice, resolve_voice_output_path
from rtvc.voice.model import Voice, load_voice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side, text in (
        ("target", "files or directories of the voice to imitate"),
        ("source", "for a paired voice: you, reading the same sentences"),
    ):
        parser.add_argument(
            f"--{side}", type=Path, nargs="+", action="extend", required=side == "target", metavar="PATH", help=text
        )
    parser.add_argument("--out", required=True, metavar="NAME", help="a .rtvc file, or a bare name for a saved voice")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing voice of that name")
    parser.add_argument("--extend", metavar="VOICE", help="start from this voice and add the recordings to it")
    parser.add_argument("--about", default="", metavar="TEXT", help="a description, credit or licence to keep in it")
    add_options(parser, TrainingOptions)


def print_voice_summary(voice: Voice, path: Path) -> None:
    metadata = voice.metadata
    print(f"Found {metadata.speech_seconds:.0f} s of speech. {format_duration_advice(metadata.speech_seconds)}")
    details = f"{metadata.kind}, {metadata.exemplar_count} exemplars, {metadata.sample_rate} Hz"
    print(f"Wrote {make_printable(path)}: {details}.")


def run(args: argparse.Namespace) -> int:
    options, output_path = parse_given_options(args, TrainingOptions), resolve_voice_output_path(args.out)
    refuse_to_overwrite([output_path], find_recordings(args.target + (args.source or [])))
    check_voice_output_path(output_path, overwrite=args.overwrite)
    base_voice = load_voice(find_voice(args.extend)) if args.extend else None
    with report_compilation(), show_progress("Training") as report:
        voice = call_interruptibly(
            lambda: train_voice(args.target, args.source, extend=base_voice, about=args.about, report=report, **options)
        )
        voice.save(output_path, overwrite=args.overwrite)
    print_voice_summary(voice, output_path)
    return 1 if report.file_errors else 0
