"""Newton steps on the free variables, for problems so ill-conditioned that SMO would zigzag for millions of steps.

With `LLᵀ = K[free, free] + ridge` and `y = Lᵀd`, the best unconstrained step is `y = L⁻¹ gradient`. A constraint
`a·d = 0` makes `y` orthogonal to `L⁻¹a`. Each side's sum is such a constraint. The walk follows the step until a
variable meets its bound, pins that variable by one more constraint, and goes on without factoring again.

The ridge makes a singular kernel harmless: along a flat direction the step is long, and ends at a bound.
"""

import numpy as np

from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.machine.jit import inlined, internal
from widemargin.machine.vectors import item, lanes
from widemargin.solvers.cholesky import HELD, add_multiple, dot, factor, solve_backward, solve_forward
from widemargin.solvers.problem import Record, Variables, ceiling, floor, is_free
from widemargin.solvers.workspace import Workspace

# A diagonal entry this many times the geometric mean belongs to an outlier.
_OUTLIER_RATIO = 1e6


@inlined
def newton_effort(n_free: int, width: int, step: int) -> float:
    """Cycles to factor and to bring the gradient up to date, when a vector holds `step` numbers."""
    return n_free * n_free * (n_free / (2 * step) + 4.0) + (n_free / 2 + 60) * width + 4000


@inlined
def pin_effort(n_free: int) -> float:
    """Cycles to pin one variable and find the new step."""
    return n_free * (n_free / 3 + 120.0)


@inlined
def _slope(variables: Variables, coef: Floats, gradient: Floats, terms: Record, outcome: Record, t: int) -> float:
    return gradient[t] - (terms.tube if coef[t] > 0 else -terms.tube) - outcome.threshold[variables.side[t]]


@internal
def _constrain(memory: Floats, normal: int, size: int) -> bool:
    """Make the vector at `normal` orthonormal to the constraints before it, and `y` orthogonal to it, if it is new."""
    before = dot(memory, normal, memory, normal, size)
    length = before
    for _ in range(2):  # Gram-Schmidt needs a second pass if the first removed most of it.
        for other in range(3 * size, normal, size):
            add_multiple(memory, normal, -dot(memory, other, memory, normal, size), memory, other, size)
        last, length = length, dot(memory, normal, memory, normal, size)
        if length > last / 4:
            break
    if not length > 1e-24 * before:
        return False
    add_multiple(memory, normal, 1 / np.sqrt(length) - 1, memory, normal, size)
    # The new constraint may remove nearly all of y, and leave mostly the rounding errors from the earlier ones.
    for other in range(normal, 2 * size, -size):
        add_multiple(memory, 0, -dot(memory, other, memory, 0, size), memory, other, size)
    return True


@internal
def _walk(variables: Variables, coef: Floats, terms: Record, chosen: Index, memory: Floats) -> int:
    """Follow the step as far as the bounds allow. Return the place of the variable that stops it, or -1."""
    size = len(chosen)
    step, loose = size, 2 * size
    # Rounding must not move a pinned variable, nor change a side's sum.
    for side in range(terms.sides):
        drift = count = 0.0
        for k in range(size):
            weight = item(memory, loose + k) * (item(variables.side, chosen[k]) == side)
            drift += (weight > 0) * item(memory, step + k)
            count += weight
        drift /= count if count > 0 else 1.0
        for k in range(size):
            if item(variables.side, chosen[k]) == side:
                weight = item(memory, loose + k)
                memory[np.uintp(step + k)] = (item(memory, step + k) - drift * weight) * (weight > 0)
    share, blocked, bound = 1.0, -1, 0.0
    for k in range(size):
        t, d = chosen[k], item(memory, step + k)
        now = item(coef, t)
        above, below = ceiling(now, item(variables.high, t), terms.tube), floor(now, item(variables.low, t), terms.tube)
        limit = above if d > 0 else below
        if abs(limit - now) < share * abs(d):
            share, blocked, bound = (limit - now) / d, k, limit
    for k in range(size):
        t = np.uintp(chosen[k])
        coef[t] = min(max(coef[t] + share * item(memory, step + k), variables.low[t]), variables.high[t])
    if blocked >= 0:
        coef[chosen[blocked]], memory[loose + blocked] = bound, 0.0
    add_multiple(memory, 0, -share, memory, 0, size)
    return blocked


@internal
def _compute_outlier_threshold(diagonal: Reals, indices: Index) -> float:
    """Return the diagonal entry above which one of these variables counts as an outlier."""
    log_sum, count = 0.0, 0
    for t in indices:
        if diagonal[t] != 0:
            log_sum += np.log(abs(diagonal[t]))
            count += 1
    return float(_OUTLIER_RATIO * np.exp(log_sum / max(count, 1)))


@internal
def newton_step(
    variables: Variables, coef: Floats, gradient: Floats, terms: Record, outcome: Record, work: Workspace
) -> float:
    """Move the free variables toward their joint optimum, and return the effort spent."""
    state, L, memory = work.state[0], work.factor, work.newton
    size, scale, least = 0, 1e-300, np.inf
    for t in range(len(coef)):
        free = is_free(coef[t], variables.low[t], variables.high[t], terms.tube)
        if free and work.slot[t] >= 0 and size < state.max_free:
            work.wanted[size], scale = t, max(scale, abs(work.diagonal[t]))
            least = min(least, abs(work.diagonal[t]))
            size += 1
    state.newton_scale = scale if lanes(L) == lanes(coef) else 0.0
    chosen, stride = work.wanted[:size], (size + lanes(L) - 1) // lanes(L) * lanes(L)
    # The sums are fixed, so a constant added to the kernel changes no step. It keeps their constraints well scaled.
    shift = least if state.careful else 0.0
    ridge = (3e-7 if lanes(L) > lanes(coef) else 1e-15) * np.sqrt(size)
    max_regular = (
        scale if scale <= _OUTLIER_RATIO * least else min(scale, _compute_outlier_threshold(work.diagonal, chosen))
    )
    factor(work.gram, work.slot, chosen, scale, shift, ridge, 1e-9 * (max_regular / scale), L, stride)
    # `memory` holds vectors of this size: y, the step, the weights by which variables absorb rounding errors in their
    # side's sum (0 once pinned), and the constraints.
    for k in range(size):
        memory[k] = _slope(variables, coef, gradient, terms, outcome, chosen[k]) / scale
        weight = max_regular / max(abs(work.diagonal[chosen[k]]), max_regular)
        memory[2 * size + k] = weight * (L[k * stride + k] < HELD / 2)
    solve_forward(L, stride, memory, 0, 0, size)
    effort = newton_effort(size, state.width, lanes(L))
    budget, blocked, n_normals = 8 * effort, -1, 0
    for turn in range(size):
        normal = (3 + n_normals) * size
        if normal + size > len(memory) or effort > budget:
            break
        for k in range(size):
            memory[normal + k] = variables.side[chosen[k]] == turn if turn < terms.sides else k == blocked
        solve_forward(L, stride, memory, normal, max(blocked, 0), size)
        n_normals += _constrain(memory, normal, size)
        if n_normals == size:
            break
        if turn >= terms.sides - 1:
            effort += pin_effort(size) + 2 * size * n_normals
            for k in range(size):
                memory[size + k] = memory[k]
            solve_backward(L, stride, memory, size, size)
            blocked = _walk(variables, coef, terms, chosen, memory)
            if blocked < 0 or state.careful:
                break

    # With a nearly singular kernel, rounding can spoil the step. It is then cut back to where it does gain.
    linear = quadratic = 0.0
    for k in range(size):
        memory[k] = coef[chosen[k]] - work.applied[chosen[k]]
    for k in range(size):
        t, pull = chosen[k], 0.0
        for other in range(size):
            pull += item(work.gram, work.slot[t] + item(chosen, other)) * item(memory, other)
        linear += memory[k] * _slope(variables, work.applied, gradient, terms, outcome, t)
        quadratic += memory[k] * pull
    if not linear > quadratic / 2:
        for k in range(size):
            coef[chosen[k]] = work.applied[chosen[k]] + (linear / quadratic * memory[k] if linear > 0 else 0.0)
    return effort
