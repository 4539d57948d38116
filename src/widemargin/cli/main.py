"""Run a command, and turn a user's mistake into one line."""

import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence

from widemargin.cli import explore, export
from widemargin.cli.arguments import parser
from widemargin.cli.terminal import say, warn
from widemargin.study.keywords import keep_flags, replace_keywords


def _command(name: str) -> Callable[[Namespace], None]:
    if own := {"explore": explore.run, "export": export.run}.get(name):
        return own
    from widemargin.cli.commands import COMMANDS

    return COMMANDS[name]


def main(arguments: Sequence[str] | None = None) -> int:
    commands = parser()
    options = commands.parse_args(arguments)
    if options.command is None:
        commands.print_help(sys.stderr)
        return 2
    if options.command == "train" and (options.data is None) == (options.example is None):
        commands.error("train needs either a data file or --example wdbc")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000)  # Importing and reading make many objects and next to no cycles.
    try:
        with warnings.catch_warnings(), keep_flags():
            warnings.showwarning = warn  # type: ignore[assignment]
            _command(options.command)(options)
    except KeyboardInterrupt:
        say("Stopped.")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")
    except MemoryError:
        say("error: Out of memory. Use fewer rows or columns, or --approximate.")
    except ValueError as error:
        say(f"error: {replace_keywords(str(error), vars(options))}")
    else:
        return 0
    return 1
