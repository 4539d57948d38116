"""Predictions on Dask's collections: lazy, and block by block."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from widemargin.cluster.blocks import example_row, is_dask, parts_of


def blockwise[Method: Callable[..., Any]](method: Method) -> Method:
    """Let an estimator's method of `X` answer a Dask array with an array, and a data frame with a series or frame."""

    @wraps(method)
    def answer(self: Any, X: Any) -> Any:
        return _lazily(self, method.__name__, X) if is_dask(X) else method(self, X)

    return cast(Method, answer)


def _answer(block: Any, model: Any, name: str, empty: Any) -> Any:
    return getattr(model, name)(block) if block.shape[0] else empty


def _answer_by_index(block: Any, model: Any, name: str, empty: Any) -> Any:
    import pandas

    answers = _answer(block, model, name, empty)
    return (pandas.Series if answers.ndim == 1 else pandas.DataFrame)(answers, index=block.index)


def _lazily(model: Any, name: str, X: Any) -> Any:
    import dask
    import dask.array

    # Mistakes show now. A later fit does not change the answers, and Dask brings its own threads.
    empty, model = getattr(model, name)(example := example_row(X))[:0], copy.copy(model)
    model.n_jobs = 1
    if hasattr(X, "columns"):
        from dask.dataframe.dispatch import make_meta

        # An array could not be joined to the frame again: after a shuffle, each computation has its own order of rows.
        meta = _answer_by_index(example[:0].set_axis(make_meta(X).index), model, name, empty)
        return X.map_partitions(_answer_by_index, dask.delayed(model, traverse=False), name, empty, meta=meta)
    model, answer = dask.delayed(model, traverse=False), dask.delayed(_answer, name=name)
    # Not optimized, so that X's steps can still be shared with the targets'.
    blocks = [
        dask.array.from_delayed(answer(part, model, name, empty), (size, *empty.shape[1:]), meta=empty)
        for part, size in zip(parts_of(X, optimize=False), X.chunks[0], strict=True)
    ]
    return dask.array.concatenate(blocks)
