"""The one problem behind every kernel model, and its solution.

    maximise    target·c - ½ cᵀKc - tube ‖c‖₁
    subject to  low ≤ c ≤ high,  and a fixed sum of c on each side

Variables point at rows of `K` through an index. Most problems have one side; the ν models have two.

With `gradient = target - Kc`, a variable's *rise* is what the objective gains per unit as it goes up, and its *fall*
is what the objective loses per unit as it goes down. A point is optimal when, on each side, the *top* rise is no
greater than the *bottom* fall. The excess is the KKT gap, and the level between the two is the side's threshold.
"""

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled, compiled_brief, compiled_sums, inlined, internal


class Status(IntEnum):
    UNFINISHED = 0
    OPTIMAL = 1
    STEP_LIMIT = 2
    TIME_LIMIT = 3
    ROUNDING = 4
    """Rounding in float64 is larger than the tolerance."""
    STALLED = 5


class Variables(NamedTuple):
    rows: Index
    target: Floats
    low: Floats
    high: Floats
    side: NDArray[np.uint8]

    def take(self, index: Index | slice) -> "Variables":
        return Variables._make(field[index] for field in self)


TERMS = np.dtype(
    [
        ("start", np.intp),
        ("stop", np.intp),
        ("sides", np.intp),
        ("totals", np.float64, 2),
        ("tube", np.float64),
        ("tol", np.float64),
        # 1 if the gap is measured in margins: half the distance between the two sides' thresholds.
        ("per_margin", np.intp),
        # If not 0, the previous problem has the same rows, and its solution times this is a feasible start.
        ("carry", np.float64),
    ]
)

OUTCOME = np.dtype(
    [
        ("top", np.float64, 2),
        ("worst_top", np.float64, 2),
        ("bottom", np.float64, 2),
        ("threshold", np.float64, 2),
        # The gap, and the most that it can be once rounding is allowed for, both in the problem's own units.
        ("gap", np.float64),
        ("worst_gap", np.float64),
        # What a gap is divided by before it is compared with `tol`.
        ("unit", np.float64),
        ("steps", np.intp),
        ("status", np.intp),
        ("kernel_values", np.float64),
        ("newton_steps", np.intp),
        ("rounds", np.intp),
        ("precise", np.intp),
    ]
)

Record = Any
"""One element of a `TERMS` or `OUTCOME` array."""


class Problems(NamedTuple):
    """A batch of problems. Problem `p` owns `variables[terms[p].start : terms[p].stop]`."""

    variables: Variables
    terms: NDArray[np.void]


class Solutions(NamedTuple):
    coef: Floats
    gradient: Floats
    outcomes: NDArray[np.void]


SLACK = 1.9
"""A solution is accepted when its gap is within `tol`, and its worst gap within this many times `tol`."""


@inlined
def rise_offset(coef: float, high: float, tube: float) -> float:
    """A variable's rise less its gradient."""
    # Arithmetic, since a branch here would be mispredicted half the time.
    return tube * (2 * (coef < 0) - 1) - (np.inf if coef >= high else 0.0)


@inlined
def fall_offset(coef: float, low: float, tube: float) -> float:
    """A variable's fall less its gradient."""
    return -rise_offset(-coef, -low, tube)


@inlined
def is_free(coef: float, low: float, high: float, tube: float) -> bool:
    return (low < coef) & (coef < high) & ((tube == 0) | (coef != 0))


@inlined
def ceiling(coef: float, high: float, tube: float) -> float:
    """How far up a variable can go before it meets its bound, or the kink that a tube puts at zero."""
    return 0.0 if tube > 0 and coef < 0 else high


@inlined
def floor(coef: float, low: float, tube: float) -> float:
    return 0.0 if tube > 0 and coef > 0 else low


@partial(compiled_sums, nogil=False)
def error_weight(coef: Floats) -> float:
    """What a row's `rounding` is multiplied by to bound the error in its product with `coef`.

    Most errors are independent and add as squares; a small part is shared by similar rows, or by a whole row.
    """
    squares = sizes = plain = 0.0
    for c in coef:
        squares += c * c
        sizes += abs(c)
        plain += c
    return float(np.sqrt(squares)) + sizes / 32 + abs(plain)


@internal
def settle_thresholds(terms: Record, outcome: Record) -> None:
    """Derive the outcome's gap, thresholds and unit from its tops and bottoms."""
    outcome.gap = 0.0
    for side in range(terms.sides):
        top, bottom = outcome.top[side], outcome.bottom[side]
        if top == -np.inf:
            outcome.threshold[side] = 0.0 if bottom == np.inf else bottom
        else:
            outcome.threshold[side] = top if bottom == np.inf else (top + bottom) / 2
        outcome.gap = max(outcome.gap, top - bottom)
    outcome.unit = max(0.0, (outcome.threshold[1] - outcome.threshold[0]) / 2) if terms.per_margin else 1.0


@inlined
def is_margin_vanishing(outcome: Record, scale: float) -> bool:
    """Whether the margin is not above the gap, although that is far below `scale`: the mean of `K[i, i] · range`."""
    return bool(outcome["unit"] < 3 * outcome["gap"] and outcome["gap"] < 1e-2 * scale)


@compiled_brief
def assess(variables: Variables, coef: Floats, gradient: Floats, doubt: Floats, terms: Record, outcome: Record) -> None:
    """Fill in the outcome's gaps and thresholds, when each gradient may be off by its `doubt`."""
    outcome.worst_gap = 0.0
    for side in range(terms.sides):
        top = worst_top = -np.inf
        bottom = worst_bottom = np.inf
        for t in range(len(coef)):
            away = 0.0 if variables.side[t] == side else np.inf
            rise = gradient[t] + rise_offset(coef[t], variables.high[t], terms.tube) - away
            fall = gradient[t] + fall_offset(coef[t], variables.low[t], terms.tube) + away
            top, bottom = rise if rise > top else top, fall if fall < bottom else bottom
            rise, fall = rise + doubt[t], fall - doubt[t]
            worst_top = rise if rise > worst_top else worst_top
            worst_bottom = fall if fall < worst_bottom else worst_bottom
        outcome.top[side], outcome.worst_top[side], outcome.bottom[side] = top, worst_top, bottom
        outcome.worst_gap = max(outcome.worst_gap, worst_top - worst_bottom)
    settle_thresholds(terms, outcome)


@compiled
def fill_to_totals(variables: Variables, coef: Floats, totals: Any, sides: int, order: Index) -> None:
    """Bring each side's sum to its total. Variables move in the given order: first toward zero, then away from it."""
    for side in range(sides):
        missing, scale = totals[side], abs(totals[side])
        for t in order:
            if variables.side[t] == side:
                missing -= coef[t]
                scale += abs(coef[t])
        for outward in range(2):
            for t in order:
                if abs(missing) <= 1e-14 * scale:
                    break
                if variables.side[t] == side:
                    low = variables.low[t] if outward else min(coef[t], 0.0)
                    high = variables.high[t] if outward else max(coef[t], 0.0)
                    # A variable that stops a rounding error short of its bound would count as free.
                    moved = min(max(coef[t] + missing * (1 + 1e-12), low), high)
                    moved = coef[t] + missing if low < moved < high else moved
                    missing -= moved - coef[t]
                    coef[t] = moved


@compiled_brief
def fill_each(problems: Problems, coef: Floats, chosen: Index, order: Index) -> None:
    """`fill_to_totals` for each chosen problem. `order` lists all the variables, problem by problem."""
    for p in chosen:
        terms = problems.terms[p]
        fill_to_totals(problems.variables, coef, terms.totals, terms.sides, order[terms.start : terms.stop])


@compiled_brief
def carry_over(problems: Problems, solutions: Solutions, p: int) -> float:
    """Start problem `p` from the previous one's solution, and return what that was multiplied by.

    Coefficients at their bounds grow with the bounds, and free ones do not. The objective tells which kind prevails:
    its linear term equals `cᵀKc` when all are free, and exceeds it by the losses of those at their bounds.
    """
    terms, variables, coef, gradient = problems.terms[p], problems.variables, solutions.coef, solutions.gradient
    size, linear, quadratic = terms.stop - terms.start, 0.0, 0.0
    for t in range(terms.start - size, terms.start):
        linear += coef[t] * variables.target[t] - terms.tube * abs(coef[t])
        quadratic += coef[t] * (variables.target[t] - gradient[t])
    stays = terms.carry > 1 and terms.totals[0] == 0 and linear < 1.5 * quadratic
    scale = 1.0 if stays else terms.carry
    for t in range(terms.start, terms.stop):
        old = coef[t - size]
        coef[t] = min(max(old * scale, variables.low[t]), variables.high[t])
        if not stays and old == variables.high[t - size]:
            coef[t] = variables.high[t]
        if not stays and old == variables.low[t - size]:
            coef[t] = variables.low[t]
        gradient[t] = variables.target[t] - scale * (variables.target[t - size] - gradient[t - size])
    return scale
