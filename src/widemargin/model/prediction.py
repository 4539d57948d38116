"""Run a decision function over many rows, in blocks and on several threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.samples import count_rows, slice_rows, take_rows
from widemargin.machine.threads import LONGEST_CALL, WORTH_A_THREAD, run_all, thread_count
from widemargin.model.decision import DecisionFunction
from widemargin.model.voting import Voting

_MAX_BLOCK_VALUES = 2**21


def get_max_block_rows(values_per_row: int) -> int:
    """Return the row count that keeps a block of scores or kernel values within 16 MB."""
    return max(1, _MAX_BLOCK_VALUES // values_per_row)


def in_blocks(decision: DecisionFunction, X: Any, n_jobs: int | None, work: Callable[[Any], Any]) -> list[Any]:
    """`work` on each block of rows. The cuts do not depend on the thread count, so neither do the results."""
    n, cost = count_rows(X), decision.row_cost
    size = decision.block_rows
    if n * cost > 4 * WORTH_A_THREAD:
        size = min(size, max(n // 8, int(2 * WORTH_A_THREAD // cost)), int(LONGEST_CALL // cost))
        size = -(-max(size, 1) // 64) * 64
    size = min(size, get_max_block_rows(len(decision.intercepts)))
    if n <= size:
        return [work(X)]
    results: list[Any] = [None] * -(-n // size)

    def run(block: int) -> None:
        results[block] = work(slice_rows(X, block * size, (block + 1) * size))

    run_all(run, range(len(results)), thread_count(n_jobs) if cost else 1)
    return results


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def scores_of(
    decision: DecisionFunction, X: Any, n_jobs: int | None, then: Callable[[Floats], Floats] | None = None
) -> Floats:
    """Float64 scores with one row for each row of `X`. `then` is applied to each block, while outputs are its rows."""

    def work(block: Any) -> Floats:
        scores = decision.scores(block)
        return np.ascontiguousarray((scores if then is None else then(scores)).T)

    return _joined(in_blocks(decision, X, n_jobs, work))


def classes_of(decision: DecisionFunction, voting: Voting, X: Any, n_jobs: int | None) -> Index:
    """The classes that float64 scores give. Float32 settles the clear cases."""

    def exactly(block: Any) -> Index:
        return voting.choose(decision.scores(block))

    def screen(block: Any) -> Index:
        rough = decision.rough_scores(block)
        if rough is None:
            return exactly(block)
        with np.errstate(invalid="ignore"):
            winners, sure = voting.screen(*rough)
        return np.where(sure, winners, -1)

    winners: Index = _joined(in_blocks(decision, X, n_jobs, screen))
    if winners.min() < 0:
        unsure = np.flatnonzero(winners < 0)
        winners[unsure] = _joined(in_blocks(decision, take_rows(X, unsure), n_jobs, exactly))
    return winners
