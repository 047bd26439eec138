"""`rtvc demo`: the bundled sample before and after conversion."""

import argparse
from pathlib import Path

from rtvc.audio_io.playback import play_clip
from rtvc.audio_io.reader import read_audio
from rtvc.audio_io.writer import write_audio
from rtvc.cli.compiling import report_compilation
from rtvc.cli.interruption import call_interruptibly
from rtvc.cli.options import FILE_SETTING_NAMES, add_file_settings, load_file_settings
from rtvc.conversion.converter import convert
from rtvc.core.errors import RtvcError
from rtvc.core.output_ledger import OutputLedger
from rtvc.core.paths import SAMPLE_PATH
from rtvc.core.text import make_printable
from rtvc.voice.model import load_voice

_DEFAULT_DIRECTORY = Path("rtvc-demo")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=_DEFAULT_DIRECTORY, metavar="DIRECTORY", help=f"(default: {_DEFAULT_DIRECTORY})"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace files that rtvc did not write")
    parser.add_argument("--no-play", action="store_true", help="only write the files")
    add_file_settings(parser, (FILE_SETTING_NAMES | {"output"}) - {"input_channel"})


def run(args: argparse.Namespace) -> None:
    settings, ledger = load_file_settings(args), OutputLedger()
    paths = [args.out / "before.wav", args.out / "after.wav"]
    if not args.overwrite and args.out != _DEFAULT_DIRECTORY:  # the default directory is rtvc's own
        for path in paths:
            ledger.require_replaceable(path)
    voice, (original, sample_rate) = load_voice(settings.voice), read_audio(SAMPLE_PATH)
    with report_compilation():
        converted = call_interruptibly(
            lambda: convert(voice, original, sample_rate, solver=settings.solver, **settings.get_converter_options())
        )
    clips = dict(zip(paths, (original, converted), strict=True))
    for path, samples in clips.items():
        write_audio(path, [samples], sample_rate=sample_rate)
        ledger.add_output(path)
    print(make_printable(f"Wrote {paths[0]} and {paths[1]}"), flush=True)
    if args.no_play:
        return
    try:
        for path, samples in clips.items():
            play_clip(samples, sample_rate, settings.output)
            print(f"Played {path.stem}.", flush=True)
    except RtvcError:
        if settings.output:
            raise
        print("There is no speaker to play them on.")
