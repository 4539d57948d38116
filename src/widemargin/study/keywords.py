"""Name an option as its user wrote it: as a keyword in Python, and as a flag on the command line.

Messages are written with flags, and the public functions translate them. Text from the user is never changed: a
message quotes it with `repr`, and the file and column names of the call are skipped wherever they occur.
"""

import ast
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CHOICE = (
    r"(?:classification|regression|novelty|point|comma|tab|space|linear|rbf|poly|sigmoid|ovo|ovr|balanced|none"
    r"|accuracy|balanced_accuracy|auc|f1)\b"
)
_FLAG = (
    r"(?<![^\s(])--(?P<name>[A-Za-z][a-z0-9]*(?:-[a-z0-9]+)*)(?![\w/-]|\.\w)"
    rf"(?: (?:(?P<quoted>{_QUOTED})|(?P<choices>{_CHOICE}(?: or {_CHOICE})*)|(?P<number>-?\d+(?:\.\d+)?\b)))?"
)
_KEYWORD = rf"(?<![^\s(])(?P<name>[A-Za-z]\w*)(?![\w/-]|\.\w)(?:=(?P<value>{_QUOTED}|-?\d[\d.e+-]*(?<=\d)))?"
# These belong to commands, and have no keyword.
_COMMAND_FLAGS = {"json", "example", "scheduler", "help"}

_keeps_flags: ContextVar[bool] = ContextVar("keeps_flags", default=False)
_user_texts: ContextVar[tuple[str, ...]] = ContextVar("user_texts", default=())


@contextmanager
def keep_flags() -> Iterator[None]:
    """Disable translation, for a command that calls the public functions."""
    token = _keeps_flags.set(True)
    try:
        yield
    finally:
        _keeps_flags.reset(token)


def name_keywords_in_messages[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Make a public function's errors, and the messages that it passes to `format_for_caller`, name keywords."""

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        texts = [text for text in _collect_texts([*args, *kwargs.values()]) if "--" in text]
        token = _user_texts.set((*_user_texts.get(), *texts))
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError) as error:
            if len(error.args) == 1 and isinstance(error.args[0], str):
                error.args = (format_for_caller(error.args[0]),)
            raise
        finally:
            _user_texts.reset(token)

    return wrapper


def format_for_caller(message: str) -> str:
    """Replace `--task regression` with `task='regression'`, and so on, unless a command is running."""
    return message if _keeps_flags.get() else _substitute(_FLAG, _format_keyword, message, _user_texts.get())


def replace_keywords(message: str, options: Mapping[str, Any]) -> str:
    """Replace the keywords in an estimator's or exporter's message with the flags of a command's `options`."""

    def format_flag(match: re.Match[str]) -> str:
        name = match["name"]
        # A bare name such as "kernel" is also an ordinary word.
        if name not in options or not (match["value"] or "_" in name):
            return match[0]
        value = re.sub(r"^'(\w+)'$", r"\1", match["value"] or "")
        return f"--{name.replace('_', '-')} {value}".rstrip()

    texts = [text for text in _collect_texts(options.values()) if "_" in text or "=" in text]
    return _substitute(_KEYWORD, format_flag, message, texts)


def _collect_texts(values: Iterable[Any]) -> Iterator[str]:
    """Yield the text that a message may contain without quotes: paths, file names and a study's column names."""
    for value in values:
        if isinstance(value, str | os.PathLike):
            yield str(value)
            yield os.path.basename(str(value))
        elif type(value) is dict and len(value) < 100:
            yield from _collect_texts(value.values())
        elif "model" in getattr(value, "__dict__", ()):
            yield from getattr(value.model, "header", ())


def _substitute(pattern: str, replace: Callable[[re.Match[str]], str], message: str, texts: Iterable[str]) -> str:
    skipped = [_QUOTED, *(re.escape(text) for text in sorted(texts, key=len, reverse=True) if text in message)]
    return re.sub("|".join([*skipped, pattern]), lambda match: replace(match) if match["name"] else match[0], message)


def _format_keyword(match: re.Match[str]) -> str:
    if match["name"] in _COMMAND_FLAGS:
        return match[0]
    keyword = match["name"].replace("-", "_")
    if match["choices"]:
        return f"{keyword}={' or '.join(map(repr, match['choices'].split(' or ')))}"
    if keyword == "missing" and match["quoted"]:
        column, equals, value = ast.literal_eval(match["quoted"]).partition("=")
        return f"missing={ {column: value}!r}" if equals else f"missing={match['quoted']}"
    if value := match["quoted"] or match["number"]:
        return f"{keyword}={value}"
    if keyword.startswith("no_"):
        return f"{keyword.removeprefix('no_')}=False"
    if match.start() == 0:
        return keyword
    return "transpose=True" if keyword == "transpose" else f"`{keyword}=`"
