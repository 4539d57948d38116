"""Run each library in a process of its own, warm and with all cores."""

import importlib
import multiprocessing
import time
import warnings
from importlib.util import find_spec
from typing import NamedTuple

import psutil
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import load
from tests.reference import kkt_gap

OURS = "widemargin"


class Result(NamedTuple):
    seconds: float
    megabytes: float
    """The most that resident memory rose by."""
    gap: float


def best_time(job, budget=1.0, at_least=1):
    """The best of up to five runs, fewer once they pass the budget; and the last result."""
    times = []
    while len(times) < at_least or (len(times) < 5 and sum(times) < budget):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def _quick_kernel(name, A, B, gamma, degree, coef0):
    return pairwise_kernels(A, B, name, filter_params=True, gamma=gamma, degree=degree, coef0=coef0)


def _contestant(pipe, workload, folder, library):
    warnings.simplefilter("default" if library == OURS else "ignore")
    X, y = load(workload, folder)
    if library == "sklearnex" and sp.issparse(X) and X.shape[1] < 1000:
        X = X.toarray()  # Its dense path is the faster one there.
    Model = getattr(importlib.import_module(library if library == OURS else f"{library}.svm"), workload.model)
    params = workload.params | ({} if library == OURS or workload.grid else {"cache_size": 2000})
    A, b = X[: workload.train], y[: workload.train]
    if workload.grid:
        Search = importlib.import_module(OURS).SVMSearchCV if library == OURS else GridSearchCV
        folds = (KFold if workload.model == "SVR" else StratifiedKFold)(5, shuffle=True, random_state=42)
        grid = {f"svm__{name}": values for name, values in workload.grid.items()}
        search = Search(Pipeline([("scale", StandardScaler()), ("svm", Model(**params))]), grid, cv=folds, n_jobs=-1)
        search.fit(X[:200], y[:200])

        def job():
            return search.fit(X, y).best_estimator_
    elif workload.train:
        model, size = Model(**params).fit(A, b), workload.batch or len(y)
        batches = [X[start : start + size] for start in range(0, min(len(y), 500 * size), size)]
        model.predict(X[:1500])

        def job():
            for batch in batches:
                model.predict(batch)
            return model
    else:
        Model(**params).fit(X[:1500], y[:1500])

        def job():
            return Model(**params).fit(X, y)

    pipe.send(None)
    seconds, model = best_time(job, at_least=2 if library == OURS else 1)  # Our first run may compile.
    pipe.send(seconds)
    if workload.grid:
        A, model = model[0].transform(A), model[1]
    precision = 1e-9 if library != "sklearnex" else 1e-5  # It may keep coefficients in float32.
    try:
        pipe.send(kkt_gap(model, A.astype(float), b, kernel=_quick_kernel, precision=precision))
    except AssertionError:
        pipe.send(float("inf"))


def run(workload, folder, library, patience):
    """None if the library is missing, fails, or takes longer than `patience` seconds."""
    if find_spec(library) is None or (library == "sklearnex" and workload.model == "OneClassSVM"):
        return None
    context = multiprocessing.get_context("spawn")
    mine, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_contestant, args=(theirs, workload, folder, library))
    child.start()
    theirs.close()
    family = [psutil.Process(child.pid)]
    try:
        mine.recv()
        family += family[0].children()
        before = peak = sum(member.memory_info().rss for member in family)
        deadline = time.monotonic() + patience
        while not mine.poll(0.01):
            peak = max(peak, sum(member.memory_info().rss for member in family))
            if time.monotonic() > deadline:
                return None
        return Result(mine.recv(), (peak - before) / 2**20, mine.recv())
    except (EOFError, psutil.NoSuchProcess):
        return None
    finally:
        for member in filter(psutil.Process.is_running, family):
            member.kill()
        child.join()


def race(workload, folder):
    """Each library's result. A peer is stopped once it is plainly slower than the other."""
    intel = run(workload, folder, "sklearnex", 600)
    patience = 600 if intel is None else intel.seconds + 2
    peers = {"sklearnex": intel, "sklearn": run(workload, folder, "sklearn", patience)}
    return run(workload, folder, OURS, 600), peers
