"""Spread a search over the Dask cluster that joblib is configured with.

The data is sent once. One task makes each fold, and one fits each kernel's candidates on it, in the ordinary way.
"""

import copy
import pickle
from dataclasses import replace
from typing import Any

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from widemargin.cluster.blocks import Future, shared
from widemargin.machine.warning import call_collecting_warnings, reissue_warnings
from widemargin.search.candidates import Candidate, grouped
from widemargin.search.folds import Data, Fold, Split, make_fold
from widemargin.search.jobs import Bench, kernel_settings
from widemargin.search.results import Cell, Trial


def joblib_client(n_jobs: int | None) -> Any:
    """The client of `joblib.parallel_config(backend="dask")`, if that is in force and there is work to spread."""
    backend = get_active_backend()[0]
    return backend.client if n_jobs != 1 and type(backend).__name__ == "DaskDistributedBackend" else None


def _fold(round_: tuple[Bench, Any], data: Data, first: Candidate, number: int, split: Split) -> Fold | Exception:
    bench, config = round_
    try:
        with config_context(**config):
            return make_fold(bench.anatomy, first, data, number, split, bench.train_scores)
    except Exception as error:
        return error


def _run_job_group(
    round_: tuple[Bench, Any], made: tuple[Fold | Exception, list[Warning]], *arguments: Any
) -> tuple[list[Cell], list[Warning]]:
    """Return `_cells`, with the warnings from making the fold and from fitting."""
    fold, fold_warnings = made
    cells, fit_warnings = call_collecting_warnings(_cells, round_, fold, *arguments)
    return cells, fold_warnings + fit_warnings


def _cells(
    round_: tuple[Bench, Any], fold: Fold | Exception, number: int, candidates: list[Candidate], share: float
) -> list[Cell]:
    """`share` is the candidates' part of the time that the fold took to make."""
    template, config = round_
    trials = {each.number: Trial({}, [Cell() for _ in range(number + 1)]) for each in candidates}
    bench = replace(template, trials=trials, control=copy.copy(template.control))
    with config_context(**config), bench.blaming(candidates, number):
        if isinstance(fold, Exception):
            raise fold
        for job in bench.jobs(fold._replace(seconds=fold.seconds * share), candidates):
            job.run()
    return [trial.cells[number] for trial in trials.values()]


class Spreader:
    def __init__(self, client: Any, data: Data) -> None:
        self._client, self._data = client, self._send(client, data)

    @staticmethod
    def _send(client: Any, value: Any) -> Future:
        import cloudpickle  # Dask brings it. A user's steps and scorers may be defined in a notebook.

        return shared(client, cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def run(self, bench: Bench, groups: list[list[Candidate]], splits: list[Split]) -> None:
        """Fill in the bench's cells. The candidates of a group have the same earlier steps."""
        from distributed import as_completed

        client, control, tasks = self._client, bench.control, {}
        # Dask gives each of a worker's threads a task of its own.
        alone = replace(bench, trials={}, n_jobs=1, control=replace(control, threads=1, on_progress=None))
        round_ = self._send(client, (alone, get_config()))
        sent_splits = [self._send(client, split) for split in splits]
        for group in groups:
            first = self._send(client, group[0])
            parts = [(part, self._send(client, part)) for part in grouped(group, kernel_settings)]
            for number, split in enumerate(sent_splits):
                fold = client.submit(
                    call_collecting_warnings, _fold, round_, self._data, first, number, split, pure=False
                )
                for part, sent in parts:
                    task = client.submit(_run_job_group, round_, fold, number, sent, len(part) / len(group), pure=False)
                    tasks[task] = part, number
        collected: list[Warning] = []
        try:
            for task, (cells, task_warnings) in as_completed(list(tasks), with_results=True):
                part, number = tasks.pop(task)
                for candidate, cell in zip(part, cells, strict=True):
                    bench.trials[candidate.number].cells[number] = cell
                collected += task_warnings
                control.report(len(part))
        finally:
            client.cancel(list(tasks))
        reissue_warnings(collected)
