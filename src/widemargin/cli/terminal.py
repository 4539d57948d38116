"""Lines for a person to read."""

import re
import sys
from typing import IO

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(text: str, stream: IO[str] | None = None) -> None:
    """One line, in which a file's text cannot steer the terminal."""
    print(_CONTROLS.sub(" ", text), file=stream or sys.stderr, flush=True)


def warn(text: object, *_: object) -> None:
    say(f"warning: {text}")
