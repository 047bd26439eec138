"""`rtvc eval`: score voices against recordings of their target."""

import argparse
import json
from pathlib import Path

from rtvc.cli.console import print_table, require_matplotlib, show_progress
from rtvc.cli.options import FILE_SETTING_NAMES, add_file_settings, add_json, load_file_settings, parse_given_options
from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import write_atomically
from rtvc.evaluation.comparison import UtteranceAudio, evaluate
from rtvc.evaluation.results import HEADINGS, format_summary_rows, format_utterance_rows
from rtvc.settings.schema import TrainingOptions

_MAX_REPORTED_AUDIO = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side, text in (("source", "what to convert"), ("target", "the target reading the same; pairs match by name")):
        parser.add_argument(
            f"--{side}", type=Path, nargs="+", action="extend", required=True, metavar="PATH", help=text
        )
    parser.add_argument(
        "--voice", dest="voices", nargs="+", action="extend", metavar="VOICE", help="one voice, or several to compare"
    )
    parser.add_argument("--utterances", action="store_true", help="also print each utterance's scores")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with players and plots")
    for name, metavar, text in (
        ("seed", "N", "the seed of the bootstrap intervals (default: 0)"),
        ("sparsity", "LAMBDA", "override the solver's sparsity penalty"),
        ("iterations", "N", "override the solver's updates per frame"),
    ):
        parser.add_argument(f"--{name}", metavar=metavar, help=text, default=argparse.SUPPRESS)
    add_json(parser)
    add_file_settings(parser, FILE_SETTING_NAMES - {"voice"})


def run(args: argparse.Namespace) -> int:
    def keep_audio(item: UtteranceAudio) -> None:
        if args.report and len(audio) < _MAX_REPORTED_AUDIO:
            audio.append(item)

    if args.report:
        require_matplotlib("--report")
        if args.report.suffix.lower() not in (".html", ".htm"):
            raise RtvcError(f"cannot write the report to {args.report}. Give a name that ends in .html.")
    if args.voices:
        args.voice = args.voices[0]  # whose settings --remembered applies
    settings = load_file_settings(args)
    options = parse_given_options(args, TrainingOptions) | settings.get_converter_options()
    options |= {"solver": settings.solver, "input_channel": settings.input_channel}
    audio: list[UtteranceAudio] = []
    with show_progress("Scoring") as report:
        voices = args.voices or settings.voice
        evaluation = evaluate(voices, args.source, args.target, report=report, audio_observer=keep_audio, **options)
    if args.json:
        print(json.dumps(evaluation.to_dict()))
    else:
        if args.utterances:
            rows = ([u.name, *row] for u in evaluation.utterances for row in format_utterance_rows(evaluation, u))
            print_table(("utterance", "", *HEADINGS), rows)
            print()
        print_table(("", *HEADINGS), format_summary_rows(evaluation))
    if args.report:
        from rtvc.evaluation.html_report import render_report

        with write_atomically(args.report) as temporary_path:
            temporary_path.write_text(render_report(evaluation, audio), "utf-8")
    return 1 if report.file_errors else 0
