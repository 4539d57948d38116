"""Find the operations of a Dask task graph that leave the order of rows undefined, from its dependencies alone.

A data frame's shuffle, sort, merge or grouping orders its rows by which input arrives first, and by how the optimizer
partitioned the inputs for the selected columns. So two runs of such an operation do not correspond by position.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple


class Ordering(NamedTuple):
    shuffles: frozenset[Hashable]
    """The operations that exchange rows among partitions."""
    has_broadcast_merge: bool
    """Whether partitions are combined with a one-partition table, in an order that depends on the partitioning."""


def _get_operation(key: Hashable) -> Hashable:
    """Return what the task keys of one operation's partitions have in common."""
    return (key[0], len(key)) if isinstance(key, tuple) else key


def analyze_ordering(graph: Mapping[Hashable, Any]) -> Ordering:
    """Classify the graph's operations.

    Operations within a partition, contiguous splits and concatenations, windows, cumulative sums and broadcasts of a
    reduction all keep the order.
    """
    from dask.core import get_dependencies, reverse_dict, toposort

    # A persisted partition is a future that refers to its own key.
    dependencies = {key: (get_dependencies(graph, key) & graph.keys()) - {key} for key in graph}
    dependents = reverse_dict(dependencies)
    partition_counts = Counter(map(_get_operation, graph))
    # For each task, the nearest partitions upstream that also feed another task.
    shared_inputs: dict[Hashable, frozenset[Hashable]] = {}
    # For each pair of a consuming and a producing operation, the shared inputs that each consumer brings together.
    gathered: defaultdict[tuple[Hashable, Hashable], list[frozenset[Hashable]]] = defaultdict(list)
    derived: set[Hashable] = set()  # Partitions, and the values that are computed from them.
    shuffles, has_broadcast_merge = set(), False
    for key in toposort(graph, dependencies=dependencies):
        operation, inputs = _get_operation(key), dependencies[key]
        partitions = [each for each in inputs if partition_counts[_get_operation(each)] > 1]
        has_broadcast_merge |= bool(partitions) and any(isinstance(each, tuple) for each in inputs - derived)
        if inputs & derived or partition_counts[operation] > 1:
            derived.add(key)
        if partition_counts[operation] == 1:
            continue
        # The rows travel outside the graph, and each output only waits for a barrier on all the inputs.
        if not partitions and any(len(dependencies[each]) > 1 and each in derived for each in inputs):
            shuffles.add(operation)
        branches = [frozenset([each]) if len(dependents[each]) > 1 else shared_inputs[each] for each in partitions]
        shared_inputs[key] = branches[0] if len(branches) == 1 else frozenset().union(*branches)
        for producer in set(map(_get_operation, shared_inputs[key])) if len(branches) > 1 else ():
            group = frozenset(each for each in shared_inputs[key] if _get_operation(each) == producer)
            if not any(group <= branch for branch in branches):
                gathered[operation, producer].append(group)
    # In a shuffle or a merge, several outputs gather the very same inputs.
    shuffles |= {operation for (operation, _), groups in gathered.items() if len(set(groups)) < len(groups)}
    return Ordering(frozenset(shuffles), has_broadcast_merge)
