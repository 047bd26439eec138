"""`rtvc serve`: conversion for other programs, over WebSocket and HTTP."""

import argparse
import os

from rtvc.cli.compiling import report_compilation
from rtvc.cli.options import FILE_SETTING_NAMES, add_file_settings, add_options, load_file_settings, parse_given_options
from rtvc.core.authentication import generate_token
from rtvc.server.application import serve, validate_token
from rtvc.server.options import ServerOptions
from rtvc.server.stream_worker import tune_interpreter_for_streams

_TOKEN_VARIABLE = "RTVC_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Clients need the token in ${_TOKEN_VARIABLE}. If that is unset, a random one is printed."
    add_options(parser, ServerOptions, ServerOptions.describe_settings().keys() - FILE_SETTING_NAMES)
    add_file_settings(parser)


def run(args: argparse.Namespace) -> None:
    settings = load_file_settings(args)
    options = parse_given_options(args, ServerOptions) | {name: getattr(settings, name) for name in FILE_SETTING_NAMES}
    token = os.environ.get(_TOKEN_VARIABLE, generate_token())
    validate_token(_TOKEN_VARIABLE, token)

    def print_server_url(url: str) -> None:
        tune_interpreter_for_streams()
        token_text = f"from {_TOKEN_VARIABLE}" if _TOKEN_VARIABLE in os.environ else token
        print(f"Serving on {url} (Ctrl-C stops)\nToken: {token_text}", flush=True)

    with report_compilation():
        serve(token, on_ready=print_server_url, **options)
