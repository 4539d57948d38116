"""A candidate is the settings of a pipeline's earlier steps, its *front*, and an estimator for the last step."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from widemargin.estimators.common import Estimator


class Candidate(NamedTuple):
    number: int
    front: dict[str, Any]
    final: Any
    pairwise: bool
    """Whether X is a kernel matrix, whose columns must follow the training rows."""
    keys: dict[tuple[str, ...], Any]
    """Remembers how the candidate was grouped, which is asked for each fold."""


def key_of(settings: dict[str, Any]) -> Hashable:
    """Equal for settings that are plainly the same."""
    return frozenset(
        (name, type(value), value if value is None or isinstance(value, str | int | float) else id(value))
        for name, value in settings.items()
    )


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def get_final_estimator(model: Any) -> Any:
    """Return the last step, looking through nested pipelines."""
    while type(model) is Pipeline and model.steps:
        model = model.steps[-1][1]
    return model


class Anatomy:
    """An estimator taken apart. Only a plain `Pipeline` has a front: a subclass may not pass data on as it does."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        divided = type(estimator) is Pipeline and len(estimator) > 0
        self.last_name: str | None = estimator.steps[-1][0] if divided else None
        self.prefix = f"{self.last_name}__" if divided else ""
        self.final = clone(estimator.steps[-1][1] if divided else estimator, safe=False)
        self._front = None
        if divided and len(estimator) > 1:
            # With a last step in place, the others are routed, cached and checked as in the whole pipeline.
            steps = [*estimator.steps[:-1], (self.last_name, "passthrough")]
            self._front = Pipeline(steps, memory=estimator.memory, verbose=estimator.verbose)

    def front(self, settings: dict[str, Any]) -> Pipeline | None:
        """New earlier steps with these settings."""
        if self._front is None:
            return None
        front = clone(self._front)
        return front.set_params(**clone(settings, safe=False)) if settings else front

    def joined(self, front: Pipeline | None, final: Any) -> Any:
        if self.last_name is None:
            return final
        return Pipeline([*(() if front is None else front.steps[:-1]), (self.last_name, final)])

    def candidates(self, settings: dict[int, dict[str, Any]]) -> list[Candidate]:
        """`settings` maps each candidate's number to its parameters."""
        result, pairwise_fronts = [], {}
        for number, params in settings.items():
            own = {name.removeprefix(self.prefix): v for name, v in params.items() if name.startswith(self.prefix)}
            front = {
                name: v for name, v in params.items() if not name.startswith(self.prefix) and name != self.last_name
            }
            final = _with(clone(params[self.last_name]) if self.last_name in params else self.final, own)
            if (key := key_of(front)) not in pairwise_fronts:
                steps = self.front(front) if front else self._front
                pairwise_fronts[key] = None if steps is None else get_tags(steps).input_tags.pairwise
            pairwise = pairwise_fronts[key]
            pairwise = get_tags(final).input_tags.pairwise if pairwise is None else pairwise
            result.append(Candidate(number, front, final, pairwise, {}))
        return result


def _with(estimator: Any, settings: dict[str, Any]) -> Any:
    if isinstance(estimator, Estimator) and settings.keys() <= vars(estimator).keys():
        changed = copy.copy(estimator)  # Ours never alter a parameter, and cloning takes longer than a small fit.
        changed.__dict__.update(settings)
        return changed
    return clone(estimator).set_params(**clone(settings, safe=False))
