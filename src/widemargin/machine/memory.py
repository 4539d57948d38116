"""How much memory this process may use."""

from functools import cache

import proclimits
import psutil


@cache
def get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the limit of the enclosing cgroup or Windows job if that is lower."""
    physical_bytes: int = psutil.virtual_memory().total
    budget = proclimits.get_memory_budget()
    return physical_bytes if budget is None else min(physical_bytes, budget.limit)
