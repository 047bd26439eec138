"""`rtvc voices`: list, describe, rename or delete voices, or save a blend."""

import argparse
import json

from rtvc.cli.console import print_table
from rtvc.cli.main import print_error
from rtvc.cli.options import add_json
from rtvc.core.errors import RtvcError
from rtvc.core.paths import get_voices_directory
from rtvc.core.text import make_printable
from rtvc.settings.schema import TrainingOptions
from rtvc.voice.library import (
    VoiceDescription,
    check_voice_output_path,
    describe_voice,
    list_named_voices,
    resolve_voice_output_path,
)
from rtvc.voice.management import delete_voice, rename_voice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("voice", nargs="?", metavar="VOICE", help="a name or a file to describe")
    actions = parser.add_mutually_exclusive_group()
    add_json(actions)
    actions.add_argument("--rename", metavar="NAME", help="give the saved voice VOICE this name")
    actions.add_argument("--delete", action="store_true", help="delete the saved voice VOICE, with its takes")
    actions.add_argument(
        "--save", metavar="NAME", help="save VOICE, such as john:0.6,cori:0.4, under a name or as a file"
    )
    parser.add_argument("--overwrite", action="store_true", help="let --save replace a voice")


def _list_voices(*, as_json: bool) -> int:
    paths = list_named_voices().values()
    voices: list[VoiceDescription] = []
    for path in paths:
        try:
            voices.append(describe_voice(path))
        except RtvcError as error:
            print_error(error)
    if as_json:
        print(json.dumps(voices))
    else:
        rows = ([v["name"], v["origin"], v["kind"], f"{v['pitch_hz']} Hz", v["about"].split(". ")[0]] for v in voices)
        print_table(["voice", "origin", "kind", "pitch", "about"], rows)
        if outdated_names := [voice["name"] for voice in voices if voice["outdated"]]:
            print(f"\nTraining again from the recordings would improve: {make_printable(', '.join(outdated_names))}")
        print(f"\nSaved voices are in {make_printable(get_voices_directory())}")
    return 0 if len(voices) == len(paths) else 1


def _print_description(description: VoiceDescription) -> None:
    rows = {key: value for key, value in description.items() if key != "training"}
    if training := description["training"]:
        defaults = TrainingOptions().to_dict()
        options = [f"{name}={value}" for name, value in training["options"].items() if value != defaults.get(name)]
        rows["trained by"] = f"rtvc {training['version']}, from {training['recordings']} recordings"
        rows["options"] = ", ".join(options) or "the defaults"
    for key, value in rows.items():
        print(f"{key.replace('_', ' '):16}{make_printable(value)}")


def _save_voice(voice: str, name: str, *, overwrite: bool) -> None:
    from rtvc.voice.model import load_voice  # loads LLVM

    check_voice_output_path(path := resolve_voice_output_path(name), overwrite=overwrite)
    print(f"Saved {make_printable(load_voice(voice).save(path, overwrite=overwrite))}")


def run(args: argparse.Namespace) -> int:
    if args.voice is None:
        if args.delete or args.rename is not None or args.save is not None:
            raise RtvcError("name the voice: rtvc voices VOICE --rename NAME, --save NAME or --delete.")
        return _list_voices(as_json=args.json)
    if args.delete:
        print(f"Deleted {make_printable(delete_voice(args.voice))}.")
    elif args.rename is not None:
        print(f"Renamed {make_printable(args.voice)} to {rename_voice(args.voice, args.rename)}.")
    elif args.save is not None:
        _save_voice(args.voice, args.save, overwrite=args.overwrite)
    elif args.json:
        print(json.dumps(describe_voice(args.voice)))
    else:
        _print_description(describe_voice(args.voice))
    return 0
