"""The explore command."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from widemargin.cli.terminal import say, warn


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise ArgumentTypeError(f"write a number from 0 to 65535, not {text!r}")
    return int(text)


def add_arguments(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", nargs="?", metavar="DATA", help="a file that train can read; without one, the built-in data sets")
    add("--target", metavar="COL", help="the column to predict: a name, or a number from 1")
    add("--task", choices=["classification", "regression", "novelty"], help="default: from the target's values")
    add("--columns", metavar="COL", nargs="+", default=[], help="the two columns to start with; one for regression")
    add("--drop", metavar="COL", action="append", default=[], help="leave a column out; repeat it, or use commas")
    add("--port", metavar="N", type=_parse_port, default=0, help="default: any free port")
    add("--no-browser", action="store_true", help="only print the URL")


def run(arguments: Namespace) -> None:
    from widemargin.explorer.server import run_server

    file_dataset = None
    if arguments.data is not None:
        from widemargin.explorer.files import FileDataset
        from widemargin.study.options import Journal, Options, reading_of

        reading = reading_of(
            arguments.encoding,
            arguments.sheet,
            arguments.header,
            arguments.decimal,
            arguments.delimiter,
            arguments.transpose,
            arguments.labels,
        )
        options = Options(arguments.target, arguments.task, arguments.drop)
        file_dataset = FileDataset.read(arguments.data, reading, options, arguments.columns, Journal(None, warn))
    elif arguments.target or arguments.task or arguments.columns or arguments.drop:
        raise ValueError("--target, --task, --columns and --drop need a data file.")

    def print_url(url: str) -> None:
        say(f"Exploring at {url} (Ctrl-C stops)", sys.stdout)

    run_server(file_dataset, arguments.port, not arguments.no_browser, print_url)
