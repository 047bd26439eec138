"""`rtvc profile`: reports the latency budget and each stage's CPU time."""

import argparse
import json
from pathlib import Path

import msgspec
import numpy as np

from rtvc.audio_io.reader import read_audio, read_audio_prefix
from rtvc.cli.console import print_table, require_matplotlib
from rtvc.cli.options import add_json, add_settings, load_settings
from rtvc.conversion.converter import Converter
from rtvc.core.errors import RtvcError
from rtvc.core.paths import SAMPLE_PATH
from rtvc.core.text import make_printable
from rtvc.dsp.resampling import resample
from rtvc.profiling.plot import PLOT_SUFFIXES, save_plot
from rtvc.profiling.report import TYPICAL_BLOCK_SECONDS, ProfileReport, build_report, observe_devices
from rtvc.profiling.round_trip import measure_round_trip_ms
from rtvc.profiling.stage_timing import time_stages
from rtvc.session.status import SessionStatus
from rtvc.settings.schema import Settings
from rtvc.voice.model import load_voice

_AUDIO_SECONDS = 20
_DEFAULT_SAMPLE_RATE = 48_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE", help="time this recording, and use no device")
    parser.add_argument("--loopback", action="store_true", help="play chirps and listen for them: the true round trip")
    parser.add_argument("--plot", type=Path, nargs="?", const=Path("rtvc-profile.png"), metavar="IMAGE", help="draw it")
    add_json(parser)
    add_settings(parser)


def _observe_available_devices(args: argparse.Namespace, settings: Settings) -> SessionStatus | None:
    """Return None if no device is to be used, or if there is none and none was requested."""
    try:
        return observe_devices(settings) if args.loopback or not args.file else None
    except RtvcError:
        if args.loopback or settings.input or settings.output or settings.virtual_mic:
            raise
        return None


def _print_report(report: ProfileReport) -> None:
    latencies = report.delays_ms | {"mouth to ear": report.total_ms}
    if report.loopback_ms is not None:
        latencies["measured by loopback"] = report.loopback_ms
    print_table(["delay", "ms"], ([name, f"{milliseconds:5.1f}"] for name, milliseconds in latencies.items()))
    print(f"Devices: {make_printable(' to '.join(report.devices)) or 'none used; their figures are assumed'}\n")
    rows = ([name, *(f"{us:6.0f}" for us in (t.p50, t.p99, t.worst))] for name, t in report.stages_us.items())
    print_table([f"µs for a {report.frame_ms} ms frame", "   p50", "   p99", " worst"], rows)
    print(f"\nRTF {report.rtf:.3f}. Missed deadlines: {report.missed_deadlines} of {report.blocks} blocks.")
    print(f"Recommended: --margin-ms {report.recommended.margin_ms:g}")


def run(args: argparse.Namespace) -> None:
    if args.plot:
        if args.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise RtvcError(f"cannot draw to {args.plot}. Use one of: {', '.join(PLOT_SUFFIXES)}.")
        require_matplotlib("--plot")
    settings = load_settings(args)
    voice = load_voice(settings.voice)
    if args.file:
        samples, file_rate = read_audio_prefix(args.file, _AUDIO_SECONDS, input_channel=settings.input_channel)
    else:
        samples, file_rate = read_audio(SAMPLE_PATH)
    status = _observe_available_devices(args, settings)
    sample_rate = (status.sample_rate if status else None) or (file_rate if args.file else _DEFAULT_SAMPLE_RATE)
    samples = resample(np.resize(samples, _AUDIO_SECONDS * file_rate), from_rate=file_rate, to_rate=sample_rate)
    converter = Converter(voice, sample_rate, solver=settings.solver, **settings.get_converter_options())
    timings = time_stages(converter, samples, round(sample_rate * TYPICAL_BLOCK_SECONDS))
    report = build_report(settings, converter, timings, status, _AUDIO_SECONDS)
    if args.loopback:
        report.loopback_ms = round(measure_round_trip_ms(settings), 1)
    if args.json:
        print(json.dumps(msgspec.to_builtins(report)))
    else:
        _print_report(report)
    if args.plot:
        save_plot(args.plot, report, timings)
