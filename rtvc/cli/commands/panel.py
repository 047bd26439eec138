import argparse
import contextlib

from rtvc.cli.options import add_settings, load_given_preset, load_overrides
from rtvc.panel.server import run_panel
from rtvc.session.controller import SessionController


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="(default: any free one)")
    parser.add_argument("--muted", action="store_true", help="start muted, as for push-to-talk")
    add_settings(parser)


def _print_address(url: str) -> None:
    print(f"The panel is at {url}\nThe audio goes on when the page closes. Ctrl-C stops it.", flush=True)


def run(args: argparse.Namespace) -> None:
    controller = SessionController(load_overrides(args), muted=args.muted, save_preferences=True)
    if preset := load_given_preset(args):
        controller.apply_preset(preset)
    with contextlib.suppress(KeyboardInterrupt):
        run_panel(controller, port=args.port, open_browser=not args.no_browser, on_listening=_print_address)
