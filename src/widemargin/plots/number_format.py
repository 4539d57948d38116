"""Numbers of any magnitude, with as many digits as it takes to show a given difference."""

import math

_FLOAT64_DIGITS = 17
# Outside these decimal exponents, positional notation is mostly zeros.
_MIN_POSITIONAL_EXPONENT = -6
_MAX_POSITIONAL_EXPONENT = 12


def _compute_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def format_to_resolution(value: float, resolution: float, digit_count: int) -> str:
    """Format `value` down to the last of `digit_count` significant digits of `resolution`."""
    if not (value and math.isfinite(value)):
        return f"{value:z.0f}"
    if not (resolution and math.isfinite(resolution)):
        return repr(float(value)).removesuffix(".0")
    exponent = _compute_exponent(value)
    last_exponent = max(_compute_exponent(resolution) - digit_count + 1, exponent - _FLOAT64_DIGITS + 1)
    if _MIN_POSITIONAL_EXPONENT < max(exponent, _compute_exponent(resolution)) < _MAX_POSITIONAL_EXPONENT:
        return f"{value:z.{max(-last_exponent, 0)}f}"
    return f"{value:.{max(exponent - last_exponent, 0)}e}"
