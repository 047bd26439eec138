"""Flags generated from the settings schema, and the precedence of flags, presets, config files and preferences."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rtvc.core.errors import RtvcError
from rtvc.settings.schema import ConversionParameters, FileSettings, Options, Settings
from rtvc.voice.preferences import Preferences, load_preferences
from rtvc.voice.presets import Preset, load_preset

FILE_SETTING_NAMES = frozenset(FileSettings.describe_settings())


def add_options(parser: argparse.ArgumentParser, cls: type[Options], only: Collection[str] | None = None) -> None:
    """Add a flag for each setting of `cls`. A flag that is not given leaves no attribute in the parsed arguments."""
    for name, info in cls.describe_settings().items():
        if only is None or name in only:
            text = info.description + ("" if info.default is None else f" (default: {str(info.default).lower()})")
            options: dict[str, Any] = {"metavar": info.metavar or "|".join(info.constraints.choices)}
            if info.constraints.kind == "boolean":
                options = {"action": argparse.BooleanOptionalAction}
            parser.add_argument(f"--{name.replace('_', '-')}", help=text, default=argparse.SUPPRESS, **options)


def parse_given_options(args: argparse.Namespace, cls: type[Options]) -> dict[str, Any]:
    """Return the validated values of the settings of `cls` that were given as flags."""
    return {name: cls.parse_setting(name, str(getattr(args, name))) for name in cls.describe_settings() if name in args}


def add_settings(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="settings in YAML; later files override earlier ones, and flags override them all",
    )
    if only is None or "pitch" in only:
        parser.add_argument("--preset", metavar="NAME", help="a voice and settings, as `rtvc presets` lists them")
    add_options(parser, Settings, only)


def add_file_settings(parser: argparse.ArgumentParser, only: Collection[str] = FILE_SETTING_NAMES) -> None:
    """For a command that converts recordings, whose result must depend on its arguments alone."""
    add_settings(parser, only)
    parser.add_argument("--remembered", action="store_true", help="start from the settings that the panel remembered")


def load_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """Return the values that the config files and the flags set."""
    values: dict[str, Any] = {}
    if args.config:
        from rtvc.settings.config_file import read_config  # importing PyYAML takes 15 ms

        for path in args.config:
            values |= read_config(path)
    return values | parse_given_options(args, Settings)


def load_given_preset(args: argparse.Namespace) -> Preset | None:
    """Return the preset that --preset names, as the other flags change it."""
    if getattr(args, "preset", None) is None:
        return None
    preset, flags = load_preset(args.preset), parse_given_options(args, Settings)
    parameters = preset.parameters | parse_given_options(args, ConversionParameters)
    return Preset(preset.name, flags.get("voice", preset.voice), parameters)


def load_setting_values(args: argparse.Namespace) -> dict[str, Any]:
    """Return the values that the config files, the preset and the flags set."""
    preset = load_given_preset(args)
    return load_overrides(args) | (preset.to_settings() if preset else {})


def load_settings(args: argparse.Namespace, preferences: Preferences | None = None) -> Settings:
    """Apply the overrides over the preferences for the voice that they choose."""
    values = load_setting_values(args)
    return (preferences or load_preferences()).get_settings(values.get("voice")).replace_validated(values)


def load_file_settings(args: argparse.Namespace) -> Settings:
    """Apply the overrides over the defaults, or with --remembered over the preferences."""
    if not args.remembered:
        return Settings().replace_validated(load_setting_values(args))
    if (preferences := load_preferences()).warning:
        raise RtvcError(preferences.warning)
    return load_settings(args, preferences)


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
