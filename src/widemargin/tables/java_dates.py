"""Dates in the patterns of Java's SimpleDateFormat, which ARFF headers declare."""

import re
from datetime import datetime
from functools import cache

_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# For each letter, the strptime directive for one, two, three, and four or more repeats. The last one listed carries on.
_DIRECTIVES = {
    "y": "YyY",
    "Y": "YyY",
    "M": "mmbB",
    "L": "mmbB",
    "E": "aaaA",
    "d": "d",
    "D": "j",
    "H": "H",
    "k": "H",
    "h": "I",
    "m": "M",
    "s": "S",
    "S": "f",
    "a": "p",
    "z": "z",
    "Z": "z",
    "X": "z",
}


@cache
def _translate_pattern(pattern: str) -> str:
    parts = []
    for match in _FIELD.finditer(pattern):
        if letter := match[2]:
            if letter not in _DIRECTIVES:
                raise ValueError(f"the date format {pattern!r} has the unsupported field {match[0]!r}")
            parts.append("%" + _DIRECTIVES[letter][: len(match[0])][-1])
        else:
            parts.append((match[0] if match[1] is None else match[1] or "'").replace("%", "%%"))
    translated = "".join(parts)
    # Java reads an hour of 13 to 23 under "hh", a frequent slip for "HH".
    return translated if "%p" in translated else translated.replace("%I", "%H")


def parse_java_date(text: str, pattern: str | None) -> str:
    """Return the date in ISO 8601, which is also the format of `text` if `pattern` is None."""
    directives = None if pattern is None else _translate_pattern(pattern)
    try:
        if directives is None:
            moment = datetime.fromisoformat(text)
        else:
            value = re.sub(r"(UTC|GMT)(?=[-+])", "", text) if "%z" in directives else text
            value = re.sub("UTC|GMT", "Z", value) if "%z" in directives else value
            if not re.search("%[yY]", directives):  # A leap year, so that February 29 exists.
                value = f"1972 {value}"
                directives = f"%Y {directives}"
            moment = datetime.strptime(value, directives)
    except (ValueError, re.error):
        raise ValueError(f"{text[:60]!r} is not a date in the format {pattern or 'ISO 8601'!r}") from None
    return moment.isoformat(" ").removesuffix(" 00:00:00")
