"""`rtvc presets`: list, save or delete presets."""

import argparse
import json

from rtvc.cli.console import print_table
from rtvc.cli.main import print_error
from rtvc.cli.options import add_json, add_settings, load_setting_values
from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable
from rtvc.settings.schema import ConversionParameters
from rtvc.voice.presets import Preset, delete_preset, list_presets, load_preset, save_preset

_PRESET_SETTINGS = frozenset({"voice", *ConversionParameters.describe_settings()})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_mutually_exclusive_group()
    add_json(actions)
    actions.add_argument("--save", metavar="NAME", help="save the voice and the settings given with it")
    actions.add_argument("--delete", metavar="NAME", help="delete a saved preset")
    parser.add_argument("--overwrite", action="store_true", help="replace a preset of the same name")
    add_settings(parser, _PRESET_SETTINGS)


def _format_changes(preset: Preset) -> str:
    defaults = ConversionParameters().to_dict()
    return ", ".join(f"{name} {value}".lower() for name, value in preset.parameters.items() if value != defaults[name])


def _print_presets(*, as_json: bool) -> int:
    origins, presets = list_presets(), list[Preset]()
    for name in origins:
        try:
            presets.append(load_preset(name))
        except RtvcError as error:
            print_error(error)
    if as_json:
        print(json.dumps([preset._asdict() | {"origin": origins[preset.name]} for preset in presets]))
    else:
        rows = ([p.name, origins[p.name], p.voice or "any", _format_changes(p)] for p in presets)
        print_table(["preset", "origin", "voice", "settings"], rows)
    return 0 if len(presets) == len(origins) else 1


def run(args: argparse.Namespace) -> int:
    values = {name: value for name, value in load_setting_values(args).items() if name in _PRESET_SETTINGS}
    if args.save is not None:
        print(f"Saved the preset {make_printable(save_preset(args.save, overwrite=args.overwrite, **values))}.")
    elif values:
        raise RtvcError("settings were given without a preset's name. Add --save NAME.")
    elif args.delete is not None:
        print(f"Deleted the preset {make_printable(delete_preset(args.delete))}.")
    else:
        return _print_presets(as_json=args.json)
    return 0
