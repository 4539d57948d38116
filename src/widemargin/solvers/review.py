"""Between runs of SMO: bring the float64 gradient up to date, judge the gap, and choose what comes next."""

import numpy as np

from widemargin.kernels.layout import Floats, Reals
from widemargin.machine.jit import internal
from widemargin.machine.vectors import VECTOR_BYTES, lanes
from widemargin.solvers.cholesky import add_multiple, subtract_four
from widemargin.solvers.newton import newton_effort, pin_effort
from widemargin.solvers.problem import (
    SLACK,
    Record,
    Status,
    Variables,
    assess,
    error_weight,
    fall_offset,
    is_free,
    is_margin_vanishing,
    rise_offset,
)
from widemargin.solvers.workspace import Workspace

STOP, REVIEW, SMO, NEWTON = range(4)
_OPTIMAL, _ROUNDING = int(Status.OPTIMAL), int(Status.ROUNDING)
_CACHED_VECTORS = 2**24 // VECTOR_BYTES
_MIN_HANDOFF_CYCLES = 5e6


@internal
def _snap_to_bounds(variables: Variables, coef: Floats, work: Workspace) -> None:
    """Move each changed variable that is within rounding error of zero or of a bound onto it.

    It would otherwise count as free, and set the intercept. The threshold is negligible beside the largest coefficient,
    beside the variable's own range, and, times the variable's norm in feature space, beside the largest such product.
    """
    max_coef = max_squared_term = 0.0
    for t in range(len(coef)):
        size, squared_term = abs(coef[t]), coef[t] * coef[t] * abs(work.diagonal[t])
        max_coef = size if size > max_coef else max_coef
        max_squared_term = squared_term if squared_term > max_squared_term else max_squared_term
    for t in range(len(coef)):
        if coef[t] != work.applied[t]:
            value, low, high = coef[t], variables.low[t], variables.high[t]
            scale = min(max_coef, high - low)
            if scale * scale * abs(work.diagonal[t]) > max_squared_term:
                scale = np.sqrt(max_squared_term / abs(work.diagonal[t]))
            edge = 1e-13 * scale
            coef[t] = (
                0.0 if abs(value) < edge else high if value > high - edge else low if value < low + edge else value
            )


@internal
def _refresh(variables: Variables, coef: Floats, gradient: Floats, tube: float, work: Workspace) -> tuple[float, int]:
    """Apply the changes since the last review. Return the objective's gain, and how many crossed a bound."""
    _snap_to_bounds(variables, coef, work)
    gain, churn = 0.0, 0
    for t in range(len(coef)):
        now, before, low, high = coef[t], work.applied[t], variables.low[t], variables.high[t]
        gain += (now - before) * gradient[t] / 2 - tube * (abs(now) - abs(before))
        churn += is_free(now, low, high, tube) != is_free(before, low, high, tube)
    moved, changes, count = work.wanted, work.doubt, 0
    for t in range(len(coef)):
        moved[count], changes[count] = work.slot[t], coef[t] - work.applied[t]
        count += coef[t] != work.applied[t]
    for k in range(0, count - 3, 4):
        rows = moved[k], moved[k + 1], moved[k + 2], moved[k + 3]
        scales = changes[k], changes[k + 1], changes[k + 2], changes[k + 3]
        subtract_four(gradient, 0, scales, work.gram, rows, len(coef))
    for k in range(count - count % 4, count):
        add_multiple(gradient, 0, -changes[k], work.gram, moved[k], len(coef))
    for t in range(len(coef)):
        gain += (coef[t] - work.applied[t]) * gradient[t] / 2
        work.applied[t] = coef[t]
    return gain, churn


@internal
def _start_smo(
    variables: Variables, coef: Floats, gradient: Floats, terms: Record, outcome: Record, work: Workspace
) -> int:
    """Set up SMO's arrays, and count the free variables."""
    width, n_free = work.state[0].width, 0
    for t in range(terms.sides * width):
        work.up[t], work.down[t] = -np.inf, np.inf
    for t in range(len(coef)):
        side = variables.side[t]
        work.gradient[t] = gradient[t] - outcome.threshold[side]
        work.up[side * width + t] = rise_offset(coef[t], variables.high[t], terms.tube)
        work.down[side * width + t] = fall_offset(coef[t], variables.low[t], terms.tube)
        n_free += is_free(coef[t], variables.low[t], variables.high[t], terms.tube)
    for t in range(len(coef), width):
        work.gradient[t] = 0
    for t in range(width):
        work.spare[t] = 0
    return n_free


@internal
def _compute_margin_scale(variables: Variables, diagonal: Reals) -> float:
    """Return the `scale` that `is_margin_vanishing` takes."""
    total = 0.0
    for t in range(len(variables.low)):
        total += abs(diagonal[t]) * (variables.high[t] - variables.low[t])
    return total / len(variables.low)


@internal
def review(
    variables: Variables,
    coef: Floats,
    gradient: Floats,
    rounding: Floats,
    terms: Record,
    outcome: Record,
    work: Workspace,
) -> int:
    """`rounding` is the kernel's, for each row; or empty, if the caller judges rounding itself."""
    state = work.state[0]
    gain, churn = _refresh(variables, coef, gradient, terms.tube, work)
    vectors = state.width / lanes(work.gram)
    # A step takes up to twice as long once the kernel rows outgrow the cache.
    step_effort = 250 + 80 * vectors * (1 + min(1.0, state.held * vectors / _CACHED_VECTORS))
    smo_spent = (outcome.steps - state.reviewed_at) * step_effort
    state.gain += gain
    state.effort += smo_spent + state.newton_spent + 30 * state.width
    state.smo_effort += smo_spent
    pinned = state.newton_spent > 0 and churn > 0
    if state.newton_spent and not state.polishing:
        # Whichever method gained faster gets more of the time. SMO's pace is marked down, since it would not last.
        faster = 4 * gain > state.smo_pace * state.newton_spent
        state.patience = max(state.patience / 2, 1 / 8) if faster else min(state.patience * 2, 2.0)
        state.smo_effort = 0.0
    state.reviewed_at, state.newton_spent, state.smo_pace = outcome.steps, 0.0, gain / (smo_spent + 1)

    weight = error_weight(coef)
    for t in range(len(coef)):
        work.doubt[t] = weight * rounding[variables.rows[t]] if len(rounding) else 0.0
    assess(variables, coef, gradient, work.doubt, terms, outcome)
    gap, tol, noise = outcome.gap, terms.tol * outcome.unit, outcome.worst_gap - outcome.gap
    if state.eased_goal < 0:
        state.eased_goal = state.ease * gap
    # More steps can make up for some rounding, but nothing is gained by going far below it.
    room = SLACK * tol - noise
    goal = min(tol, room) if room > tol / 4 else max(tol, noise / 8)
    if not gap > goal or not np.isfinite(gain):
        # tol is 0 when a ν model has no margin, and the gap in margins is then undefined.
        outcome.status = _OPTIMAL if tol > 0 and gap <= tol and gap <= room and np.isfinite(gain) else _ROUNDING
        return STOP
    if gap <= state.eased_goal or outcome.steps >= state.max_steps or state.effort > state.max_effort:
        return STOP
    # The decomposition has a faster method for these.
    if (
        terms.per_margin
        and state.effort > _MIN_HANDOFF_CYCLES
        and is_margin_vanishing(outcome, _compute_margin_scale(variables, work.diagonal))
    ):
        return STOP

    n_free = min(_start_smo(variables, coef, gradient, terms, outcome, work), state.max_free)
    # While variables still cross their bounds, a Newton step has many to pin.
    expected = newton_effort(n_free, state.width, lanes(work.gram)) + min(4 * churn, n_free) * pin_effort(n_free)
    if gap < 3 * max(goal, state.eased_goal):  # SMO will probably be there sooner.
        expected *= 3
    due = state.patience * expected - state.smo_effort
    # On very large kernel values, pinning by constraints leaves rounding errors that SMO would chase for ever. Each
    # Newton step then stops at the first bound, and the next follows at once with a fresh factor.
    state.careful = n_free <= 100 and 1e-7 * weight * state.newton_scale > tol
    state.polishing = pinned and state.careful
    if n_free >= 3 and (state.polishing or (due <= 0 and smo_spent > 0)):
        return NEWTON
    # A margin is only known roughly while the gap is wide.
    state.goal = 0.98 * max(goal, max(state.eased_goal, gap / 30 * terms.per_margin))
    steps = max(min(due / step_effort + 1, 2.0 * state.width), state.width / 4 if state.patience >= 1 else 4.0)
    state.pause_at = min(outcome.steps + int(steps), state.max_steps)
    return SMO
