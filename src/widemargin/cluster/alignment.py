"""Keep the rows of X, y and sample_weight in correspondence when some of them are Dask collections.

Collections are computed in one run of one graph, so that every step that they have in common runs once. Inputs that
could still have their rows in different orders are rejected.
"""

from collections import ChainMap
from typing import Any

import numpy as np

from widemargin.cluster.blocks import is_dask, parts_of
from widemargin.cluster.ordering import Ordering, analyze_ordering


def together(*data: Any) -> tuple[Any, ...]:
    """Return the inputs with Dask's collections computed in one run and persisted, if there are several."""
    lazy = {index: each for index, each in enumerate(data) if is_dask(each) and _has_rows(each)}
    local = [each for each in data if not is_dask(each) and _has_rows(each)]
    if not lazy or len(lazy) + len(local) < 2:
        return data
    frames = {index: each for index, each in lazy.items() if _is_frame(each)}
    arrays = {index: _expand_fused_tasks(each) for index, each in lazy.items() if index not in frames}
    if not (arrays or local):
        frames = dict(zip(frames, _optimize_common_source(list(frames.values())), strict=True))
    # Optimizing frames one by one can give each selection of columns a shuffle or a partitioning of its own.
    partitions = {index: frame.to_delayed(optimize_graph=False) for index, frame in frames.items()}
    graphs = [dict(parts[0].dask) for parts in partitions.values()]
    graphs += [dict(ChainMap(*_get_frame_layers(array).values())) for array in arrays.values()]
    orderings = [analyze_ordering(graph) for graph in graphs] + [Ordering(frozenset(), False)] * len(local)
    has_same_shuffles = len({ordering.shuffles for ordering in orderings}) == 1
    has_broadcast_merge = any(ordering.has_broadcast_merge for ordering in orderings)
    if len(lazy) == 1 and has_same_shuffles and not has_broadcast_merge:
        return data
    persisted = _persist(frames, partitions, arrays)
    inputs = [*persisted.values(), *local]
    is_aligned = has_same_shuffles and (not has_broadcast_merge or _have_same_partitions(inputs))
    if not (is_aligned or _have_same_row_labels(inputs)):
        raise ValueError(
            "X, y and sample_weight do not come from one run of a Dask shuffle, sort or merge, so their rows may not "
            "match. Pass columns of one Dask data frame, or call frame = frame.persist() before converting its "
            "columns to arrays, computing them or passing them to a scikit-learn transformer."
        )
    return tuple(persisted.get(index, each) for index, each in enumerate(data))


def in_memory(*data: Any) -> tuple[Any, ...]:
    """Return the inputs with Dask's collections computed."""
    return tuple(each.compute() if is_dask(each) else each for each in together(*data))


def _has_rows(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "divisions")


def _optimize_common_source(frames: list[Any]) -> list[Any]:
    """If the frames derive from columns of one frame alone, optimize it once, so that other columns are not read."""
    from dask.dataframe.dask_expr import new_collection

    pending, visited, selections = [frame.expr for frame in frames], set(), []
    while pending:
        expression = pending.pop()
        if type(expression).__name__ == "Projection":
            selections.append(expression)
        elif not expression.dependencies():
            return frames
        elif expression._name not in visited:
            visited.add(expression._name)
            pending += expression.dependencies()
    source = selections[0].frame
    if source.ndim != 2 or any(each.frame._name != source._name for each in selections):
        return frames
    columns = list(dict.fromkeys(column for each in selections for column in each.columns))
    optimized = new_collection(source)[columns].optimize().expr
    return [new_collection(frame.expr.substitute(source, optimized)) for frame in frames]


def _get_frame_layers(array: Any) -> dict[str, Any]:
    """Return the graph layers that can hold a data frame's tasks. `DataFrame.values` puts them all in one."""
    graph = array.__dask_graph__()
    return {
        name: layer
        for name, layer in getattr(graph, "layers", {array.name: graph}).items()
        if not getattr(graph, "dependencies", {}).get(name) and getattr(layer, "is_materialized", lambda: True)()
    }


def _expand_fused_tasks(array: Any) -> Any:
    """Undo the fusion that `DataFrame.values` applies, which repeats common steps in each array."""
    from dask.array import Array
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Alias, Task

    graph, expanded = array.__dask_graph__(), {}
    for name, layer in _get_frame_layers(array).items():
        for key, task in layer.items():
            if isinstance(task, Task) and task.has_subgraph():
                subgraph, output_key, *_ = task.args
                if name not in expanded:
                    expanded[name] = dict(layer)
                expanded[name] |= {key: Alias(key, output_key)} | subgraph
    if not expanded or not isinstance(graph, HighLevelGraph):
        return array
    return Array(HighLevelGraph({**graph.layers, **expanded}, graph.dependencies), array.name, array.chunks, meta=array)


def _persist(frames: dict[int, Any], partitions: dict[int, list[Any]], arrays: dict[int, Any]) -> dict[int, Any]:
    import dask

    # Arrays are optimized jointly with each other, but not with partitions.
    partitions, persisted = dask.persist(partitions, arrays, optimize_graph=not frames)
    for index, parts in partitions.items():
        from dask.dataframe import from_delayed
        from dask.dataframe.dispatch import make_meta

        # Persisted again, since Dask's arrays cannot fuse the chain of aliases that `from_delayed` leaves.
        persisted[index] = from_delayed(parts, make_meta(frames[index]), verify_meta=False).persist()
    return dict(persisted)


def _have_same_partitions(inputs: list[Any]) -> bool:
    import dask

    if not all(map(is_dask, inputs)):
        return False
    lengths = dask.compute(*([dask.delayed(len)(part) for part in parts_of(each)] for each in inputs))
    return all(each == lengths[0] for each in lengths)


def _have_same_row_labels(inputs: list[Any]) -> bool:
    """Return whether all inputs have one index that identifies the rows, which a merge's new row numbers do not."""
    if not all(hasattr(each, "loc") for each in inputs):
        return False
    first, *others = (each.index.compute() if is_dask(each) else each.index for each in inputs)
    is_renumbered = first.name is None and np.array_equal(first, np.arange(len(first)))
    return first.is_unique and not is_renumbered and all(map(first.equals, others))
