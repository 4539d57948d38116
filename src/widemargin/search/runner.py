"""Evaluate candidates on splits, within one memory budget."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from widemargin.estimators.reporting import progress_bar
from widemargin.machine.threads import Crew, thread_count
from widemargin.search.candidates import Anatomy, Candidate, grouped, key_of
from widemargin.search.eligibility import is_eligible_candidate, is_eligible_data
from widemargin.search.fallback import Fallback
from widemargin.search.folds import Data, Split, make_fold
from widemargin.search.jobs import Bench, Job
from widemargin.search.results import Cell, Trial
from widemargin.search.scoring import Scoring
from widemargin.search.spreading import Spreader, joblib_client
from widemargin.solvers.control import Control

# Transformed folds are held together, so that their jobs can fill the threads, until they take this much.
_FOLD_BYTES = 32 * 2**20
# Every candidate's held-out scores are kept while they fit in this. If not, the best one's are computed again.
_SCORE_BYTES = 128 * 2**20


@dataclass
class Runner:
    anatomy: Anatomy
    scoring: Scoring
    data: Data
    n_jobs: int | None
    train_scores: bool
    verbose: bool
    n_outputs: int
    """The most that a candidate has."""
    pre_dispatch: int | str
    _score_bytes: float = 0.0

    def evaluate(
        self, settings: list[dict[str, Any]], splits: list[Split], keep_scores: bool | None = None
    ) -> list[Trial]:
        """`keep_scores` is whether to keep held-out scores; by default, if there is room."""
        eligible = {number: params for number, params in enumerate(settings) if self.is_eligible(params)}
        candidates = self.anatomy.candidates(eligible)
        n_resources = max(len(train) for train, _ in splits)
        trials = [Trial(params, [Cell() for _ in splits], n_resources) for params in settings]
        if keep_scores is None:
            needed = 8 * len(settings) * self.n_outputs * sum(len(test) for _, test in splits)
            keep_scores = self._score_bytes + needed <= _SCORE_BYTES
            self._score_bytes += needed * keep_scores
        control = Control(_cache_bytes(self.anatomy.final), thread_count(self.n_jobs))
        numbered = dict(enumerate(trials))
        bench = Bench(self.anatomy, self.scoring, numbered, control, self.n_jobs, self.train_scores, keep_scores)
        groups = grouped(candidates, lambda each: (key_of(each.front), each.pairwise))
        title = f"{len(settings)} candidates, {len(splits)} folds of {n_resources:,} rows"
        with progress_bar(control, len(settings) * len(splits), title) if self.verbose else nullcontext():
            if groups and self._spreader is not None:
                self._spreader.run(bench, groups, splits)
            else:
                self._run_here(bench, groups, splits)
            cells = list(product(numbered, range(len(splits))))
            retried = [(number, fold) for number, fold in cells if trials[number].cells[fold].needs_retry]
            self._run_fallback(bench, retried, splits, n_jobs=1)
            self._run_fallback(bench, [cell for cell in cells if cell[0] not in eligible], splits, self.n_jobs)
        return trials

    def is_eligible(self, params: dict[str, Any]) -> bool:
        """Return whether the candidate with these parameters takes the fast path."""
        return is_eligible_candidate(self.anatomy, self.data, params) and self._has_eligible_data

    @cached_property
    def _has_eligible_data(self) -> bool:
        return is_eligible_data(self.anatomy.estimator, self.data)

    def _run_fallback(
        self, bench: Bench, cells: list[tuple[int, int]], splits: list[Split], n_jobs: int | None
    ) -> None:
        """Fill in `cells`, which are pairs of a candidate's and a fold's number."""
        if not cells:
            return
        fallback = Fallback(self.anatomy.estimator, self.scoring, self.data, self.train_scores, bench.keeps_scores)
        tasks = [(bench.trials[number].params, splits[fold]) for number, fold in cells]
        for (number, fold), cell in zip(cells, fallback.evaluate_cells(tasks, n_jobs, self.pre_dispatch), strict=True):
            bench.trials[number].cells[fold] = cell
            bench.control.report(1)

    @cached_property
    def _spreader(self) -> Spreader | None:
        client = joblib_client(self.n_jobs)
        return None if client is None else Spreader(client, self.data)

    def _run_here(self, bench: Bench, groups: list[list[Candidate]], splits: list[Split]) -> None:
        """Jobs start on other threads while this one makes the next folds."""
        control, config = bench.control, get_config()  # The configuration is local to a thread.

        def run(job: Job) -> None:
            with nullcontext() if get_config() == config else config_context(**config):
                job.run()
            control.report(job.n_cells)

        held, most_bytes = 0, 1.0
        with Crew(run, control.cancel) as crew:
            for group, (number, split) in product(groups, enumerate(splits)):
                kept_before, jobs = bench.kept_bytes, []
                # Users' steps run in this thread and in a fixed order: they need not be thread-safe.
                with bench.blaming(group, number):
                    fold = make_fold(self.anatomy, group[0], self.data, number, split, self.train_scores)
                    jobs, held = bench.jobs(fold, group), held + fold.n_bytes
                safe = [job for job in jobs if job.thread_safe]
                most_bytes = max([most_bytes, *(job.n_bytes for job in safe)])
                at_once = min(control.threads, int((control.cache_bytes - bench.kept_bytes) // most_bytes))
                # The longest first, so that no thread is left with one at the end.
                crew.add(safe, at_once - 1, key=lambda job: 0.0 if isinstance(job.gamma, str) else -job.gamma)
                # Stored dot products may take half of the cache, and the next fold's would be as large.
                full = held > _FOLD_BYTES or 2 * bench.kept_bytes - kept_before > control.cache_bytes / 2
                if full or len(safe) < len(jobs):
                    crew.finish()
                    held, most_bytes, bench.kept_bytes = 0, 1.0, 0.0
                for job in jobs:
                    if not job.thread_safe:
                        run(job)


def _cache_bytes(final: Any) -> float:
    size = getattr(final, "cache_size", 200)
    return float(size if isinstance(size, int | float | np.number) and 0 < size < np.inf else 200) * 2**20
