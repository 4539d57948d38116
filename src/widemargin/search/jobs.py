"""The units of a search's work. Each fits several candidates on one fold, and fills in their cells."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.parameters import check_parameters
from widemargin.estimators.prepared import Prepared
from widemargin.estimators.reporting import why_unfinished
from widemargin.estimators.sources import Kernel
from widemargin.formulations.training import Trained, train_path
from widemargin.kernels.layout import Floats
from widemargin.kernels.operator import Workers
from widemargin.kernels.samples import take_rows
from widemargin.model.decision import DecisionFunction
from widemargin.model.prediction import in_blocks, scores_of
from widemargin.model.voting import Voting
from widemargin.search.candidates import Anatomy, Candidate, grouped, key_of
from widemargin.search.folds import Fold, Part
from widemargin.search.results import Cell, HeldOut, Trial
from widemargin.search.scoring import Scoring, accuracies, r2_scores
from widemargin.solvers.control import Cancelled, Control
from widemargin.solvers.plan import Plan, worth_keeping_products
from widemargin.solvers.problem import Status

_ALONG_PATH = ("nu", "epsilon", "C")
_OF_KERNEL = ("gamma", "degree", "coef0")
# With fewer terms in a dot product, float32 saves less than settling its close calls takes.
_WORTH_SCREENING = 32
# The linear models' default max_iter, which a fit from zero does not come near.
_AMPLE_NEWTON_STEPS = 1000


class Job(NamedTuple):
    run: Callable[[], None]
    n_cells: int
    n_bytes: float
    """The most that its kernel rows can take."""
    thread_safe: bool = True
    gamma: Any = 0.0
    """A narrower kernel leaves more variables free, and so takes longer."""


def _settings(candidate: Candidate, without: tuple[str, ...]) -> Any:
    """Equal for candidates that differ in the named parameters at most."""
    if without not in candidate.keys:
        settings = {name: value for name, value in vars(candidate.final).items() if name not in without}
        candidate.keys[without] = type(candidate.final), key_of(settings)
    return candidate.keys[without]


def kernel_settings(candidate: Candidate) -> Any:
    """Equal for candidates that can start from one another's solutions."""
    return _settings(candidate, without=_ALONG_PATH)


def _depends_on_start(final: Any) -> bool:
    """Return whether a warm start could change the result by more than `tol`."""
    if not isinstance(final, KernelEstimator):
        return 0 <= final.max_iter < _AMPLE_NEWTON_STEPS
    # An indefinite kernel has several stationary points.
    is_indefinite = final.kernel == "sigmoid" or (final.kernel == "poly" and final.coef0 < 0)
    return final.max_iter >= 0 or is_indefinite


def _path_order(candidate: Candidate) -> tuple[float, ...]:
    """Easy problems first: a large ν or ε, and a small C."""
    nu, epsilon, C = (getattr(candidate.final, name, 0.0) for name in _ALONG_PATH)
    return -nu, -epsilon, C


@dataclass
class Bench:
    """What all the jobs of one round of a search share."""

    anatomy: Anatomy
    scoring: Scoring
    trials: dict[int, Trial]
    """By the candidate's number."""
    control: Control
    n_jobs: int | None
    train_scores: bool
    keeps_scores: bool
    kept_bytes: float = 0.0
    """Taken by stored dot products, since the caller last reset it."""

    @contextmanager
    def blaming(self, candidates: list[Candidate], fold_number: int, needs_retry: bool = True) -> Iterator[None]:
        """An error fails these candidates' cells, and the search goes on. See `Cell.needs_retry`."""
        try:
            yield
        except Exception as error:
            if self.scoring.error_score == "raise" or isinstance(error, Cancelled):
                raise
            for candidate in candidates:
                self.trials[candidate.number].cells[fold_number] = Cell.from_error(error, needs_retry)

    def jobs(self, fold: Fold, candidates: list[Candidate]) -> list[Job]:
        shared, walked, jobs = list[Candidate](), list[Candidate](), list[Job]()
        for candidate in candidates:
            final = candidate.final
            with self.blaming([candidate], fold.number, needs_retry=False):
                check_parameters(final)
                self._cell(candidate, fold).fit_time = fold.seconds / len(candidates)
                calibrates = getattr(final, "_wants_probabilities", False) and not self.scoring.is_direct(final)
                plain = fold.fit_params.keys() <= {"sample_weight"} and not calibrates
                (shared if plain and isinstance(final, KernelEstimator) else walked).append(candidate)
        for group in grouped(walked, lambda each: _settings(each, () if _depends_on_start(each.final) else ("C",))):
            final = group[0].final
            n_bytes = self.control.cache_bytes / 2 if hasattr(final, "cache_size") else 0.0
            run = partial(self._walk, fold, sorted(group, key=_path_order))
            jobs.append(Job(run, len(group), n_bytes, not callable(getattr(final, "kernel", None))))
        for group in grouped(shared, partial(_settings, without=_ALONG_PATH + _OF_KERNEL)):
            with self.blaming(group, fold.number):
                jobs += self._path_jobs(fold, sorted(group, key=_path_order))
        return jobs

    def _cell(self, candidate: Candidate, fold: Fold) -> Cell:
        return self.trials[candidate.number].cells[fold.number]

    def _path_jobs(self, fold: Fold, candidates: list[Candidate]) -> list[Job]:
        """The candidates differ only in their kernel's numbers and along the path, so they share checked data."""
        template = copy.copy(candidates[-1].final)
        data = template._prepare(fold.X_fit, fold.train.y, fold.fit_params.get("sample_weight"))
        feasible = []
        for candidate in candidates:
            with self.blaming([candidate], fold.number, needs_retry=False):
                candidate.final._formulation().check(data.task)
                feasible.append(candidate)
        # A time limit is for each fit, so such fits cannot share a path.
        is_timed = template.max_time is not None
        paths = grouped(
            feasible, lambda each: _settings(each, () if is_timed or _depends_on_start(each.final) else _ALONG_PATH)
        )
        spare, size = self.control.cache_bytes / 2, int(data.task.sizes.max())
        if worth_keeping_products(data.source.shape[0], data.source.product_terms, len(paths), spare):
            data.source.keep_products(data.targets, Workers(self.control.threads, self.control.check_cancelled))
            data.kernel(template)  # Computes them now, while all threads are free.
            self.kept_bytes += 4 * data.source.shape[0] ** 2
            spare /= 2
        asked = [template._rows_to_score(part.X) for part in self._parts(fold)]
        run = partial(self._follow_path, fold, template, data, asked, spare)
        n_bytes, safe = min(spare, 12.0 * size**2), not callable(template.kernel)
        return [Job(partial(run, path), len(path), n_bytes, safe, path[0].final.gamma) for path in paths]

    def _parts(self, fold: Fold) -> list[Part]:
        return [fold.test, fold.train] if self.train_scores else [fold.test]

    def _follow_path(
        self, fold: Fold, template: Any, data: Prepared, asked: list[Any], cache_bytes: float, path: list[Candidate]
    ) -> None:
        with self.blaming(path, fold.number):
            started, first, n = time.perf_counter(), path[0].final, len(path)
            control = replace(
                first._control(), threads=self.control.threads, cache_bytes=cache_bytes, parent=self.control
            )
            kernel = data.kernel(first)
            plan = Plan.choose(kernel.matrix, min(2, len(data.task.outputs)), cache_bytes)
            trained = train_path(kernel.matrix, [each.final._formulation() for each in path], data.task, control, plan)
            fitted = time.perf_counter()
            cells = [self._cell(candidate, fold) for candidate in path]
            for place, (candidate, cell) in enumerate(zip(path, cells, strict=True)):
                cell.fit_time += (fitted - started) / n
                if trained.statuses[place::n].max() != Status.OPTIMAL.value:
                    cell.unfinished = why_unfinished(candidate.final, trained.every(place, n), first._remedy)
            if self.scoring.is_direct(first):
                support, coef = trained.by_support_vector(data.source.shape[0])
                decision = first._placed(kernel.decision(support, coef, trained.intercepts)[0])
                self._score_directly(
                    fold, template, decision, asked, cells, data.source.product_terms > _WORTH_SCREENING
                )
                return
            for place, candidate in enumerate(path):
                with self.blaming([candidate], fold.number):
                    self._score(fold, _fitted(template, candidate, data, kernel, trained.every(place, n)), cells[place])

    def _score_directly(
        self, fold: Fold, model: Any, decision: DecisionFunction, asked: list[Any], cells: list[Cell], screens: bool
    ) -> None:
        """`decision` has every cell's outputs, so that each kernel value is computed once for them all."""
        started, n, voting = time.perf_counter(), len(cells), model._voting

        def work(keep: bool, block: Any) -> tuple[Any, Floats | None]:
            scores = _sure_scores(decision, voting, block, n) if screens and voting else decision.scores(block)
            scores = scores.reshape(-1, n, scores.shape[1])
            answers = scores[0] if voting is None else voting.choose(scores.reshape(len(scores), -1)).reshape(n, -1)
            return answers, scores if keep else None

        for name, part, X in zip(("test", "train"), self._parts(fold), asked, strict=False):
            keep, weights = self.keeps_scores and name == "test", part.score_params.get("sample_weight")
            answers, scores = zip(*in_blocks(decision, X, self.n_jobs, partial(work, keep)), strict=True)
            if voting is None:
                values = r2_scores(np.hstack(answers), part.y, weights)
            else:
                values = accuracies(model.classes_.take(np.hstack(answers)), part.y, weights)
            joined = np.concatenate(scores, axis=2) if keep else None
            for place, cell in enumerate(cells):
                getattr(cell, name)["score"] = float(values[place])
                if joined is not None:
                    cell.held_out = HeldOut(joined[:, place], getattr(model, "classes_", None), voting)
        for cell in cells:
            cell.score_time = (time.perf_counter() - started) / n

    def _score(self, fold: Fold, model: Any, cell: Cell) -> None:
        started = time.perf_counter()
        cell.test = self.scoring.score(self.anatomy, fold, model, fold.test)
        cell.score_time = time.perf_counter() - started
        if self.train_scores:
            cell.train = self.scoring.score(self.anatomy, fold, model, fold.train)
        if self.keeps_scores:
            scores = scores_of(model._scorer, model._asked(fold.test.X), self.n_jobs).T
            cell.held_out = HeldOut(scores, getattr(model, "classes_", None), model._voting)

    def _walk(self, fold: Fold, candidates: list[Candidate]) -> None:
        """Fit candidates that differ in C alone one by one, each starting from the one before."""
        model = candidates[0].final
        for candidate in candidates:
            self.control.check_cancelled()
            with self.blaming([candidate], fold.number):
                started, cell = time.perf_counter(), self._cell(candidate, fold)
                model = self._next_fit(candidate.final if _depends_on_start(model) else model, candidate)
                cell.unfinished = model._fit_quietly(fold.X_fit, fold.train.y, **fold.fit_params)
                cell.fit_time += time.perf_counter() - started
                if not self.scoring.is_direct(model):  # A scorer may read the parameters.
                    vars(model).update(vars(candidate.final))
                self._score(fold, model, cell)

    def _next_fit(self, last: Any, candidate: Candidate) -> Any:
        model = copy.copy(last)
        model._parent_control = self.control
        overrides: dict[str, Any] = {"warm_start": True, "verbose": False, "n_jobs": self.n_jobs}
        overrides |= {"cache_size": self.control.cache_bytes / 2**21}
        overrides |= {"probability": False} if self.scoring.is_direct(model) else {}
        vars(model).update(vars(candidate.final) | {name: v for name, v in overrides.items() if name in vars(model)})
        return model


def _sure_scores(decision: DecisionFunction, voting: Voting, X: Any, n_models: int) -> Floats:
    """Scores that pick float64's classes, and are about as near to float64's as `tol` leaves them to the optimum."""
    rough = decision.rough_scores(X)
    if rough is None:
        return decision.scores(X)
    scores, doubt, weights = rough
    by_model = weights.reshape(-1, n_models).max(axis=1)
    with np.errstate(invalid="ignore"):
        sure = voting.screen(scores.reshape(len(by_model), -1), np.tile(doubt, n_models), by_model)[1]
    # The bound on the error is some fifty times the error itself.
    unsure = (~sure.reshape(n_models, -1).all(axis=0) | (doubt * weights.max() > 0.1)).nonzero()[0]
    if len(unsure):
        scores[:, unsure] = decision.scores(take_rows(X, unsure))
    return scores


def _fitted(template: Any, candidate: Candidate, data: Prepared, kernel: Kernel, trained: Trained) -> Any:
    model = copy.copy(template)
    vars(model).update(vars(candidate.final))
    trained.spread(data.merger)
    model._adopt(data, kernel, trained)
    return model
