"""Threads, limits, progress and memory."""

import _thread
import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from reference import kkt_gap, noisy_classes
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.estimators import inputs
from widemargin.machine import memory, threads
from widemargin.machine.pool import ThreadPool
from widemargin.machine.threads import run_all, thread_count
from widemargin.solvers.control import Control

X, y = noisy_classes(5000)


def fingerprint(n_jobs=None, data=(X, y), **params):
    model = SVC(n_jobs=n_jobs, random_state=0, **params).fit(*data)
    method = model.predict_proba if params.get("probability") else model.decision_function
    return joblib.hash((model.dual_coef_, model.intercept_, model.support_, method(data[0])))


@pytest.mark.parametrize(("classes", "features"), [(2, 8), (2, 200), (3, 8), (20, 8)])
def test_the_model_does_not_depend_on_the_thread_count(classes, features):
    data = noisy_classes(4000, features, classes)
    assert fingerprint(1, data, probability=True) == fingerprint(-1, data, probability=True)


def test_fits_from_four_threads():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fingerprint(probability=True), range(8))) == {fingerprint(probability=True)}
    assert sum(thread.name.startswith("widemargin") for thread in threading.enumerate()) < max(2, joblib.cpu_count())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_fork():
    expected, context = fingerprint(), multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(fingerprint()), daemon=True)
    child.start()
    assert answers.get(timeout=120) == expected
    child.join()


def test_joblib_and_threadpoolctl_limits_hold():
    with threadpool_limits(1):
        assert thread_count(None) == 1
    cores = joblib.cpu_count()
    assert joblib.Parallel(max(2, cores))(joblib.delayed(thread_count)(None) for _ in range(2)) == [1, 1]
    models = joblib.Parallel(2)(joblib.delayed(SVC().fit)(X, y) for _ in range(2))
    assert models[1].dual_coef_.tolist() == SVC().fit(X, y).dual_coef_.tolist()


def test_an_error_in_one_task_stops_the_rest():
    started = []

    def work(task):
        started.append(task)
        raise KeyError(task)

    with pytest.raises(KeyError):
        run_all(work, range(100), 2)
    assert len(started) <= 2


@pytest.fixture
def default_sigint_handler():
    """A process that a shell starts in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_usable(classes, monkeypatch):
    model = SVC(C=100).fit(X[:200], y[:200])
    before, reports = model.predict(X), []

    def interrupt_once(self, share):
        reports.append(share)
        if len(reports) == 3:
            _thread.interrupt_main()

    with monkeypatch.context() as patch:
        patch.setattr(Control, "report", interrupt_once)
        with pytest.raises(KeyboardInterrupt):
            model.fit(*noisy_classes(40_000, classes=classes))
    assert sum(reports) < 0.5
    assert model.predict(X).tolist() == before.tolist()
    assert kkt_gap(model.fit(X[:500], y[:500]), X[:500], y[:500]) <= 2e-3


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("Model", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_max_iter(Model, n):
    with pytest.warns(ConvergenceWarning, match=r"max_iter=2\).*raise max_iter"):
        model = Model(max_iter=2).fit(X[:n], y[:n])
    assert np.sum(model.n_iter_) == 2
    assert model.fit_status_ == 1
    assert np.isfinite(model.predict(X)).all()
    if Model in (SVC, SVR):
        assert model.kkt_gap_ == pytest.approx(kkt_gap(model, X[:n], y[:n]), rel=1e-3)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("Model", [SVC, NuSVC, SVR, OneClassSVM])
def test_max_time(Model, classes):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = Model(max_time=1e-9).fit(*noisy_classes(3000, classes=classes))
    assert model.fit_status_ == 1
    assert model.kkt_gap_ > model.tol
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("classes", [2, 6])
def test_progress_bar(classes, capsys):
    SVC(verbose=True).fit(*noisy_classes(3000, classes=classes))
    assert "SVC: 100%" in capsys.readouterr().err
    SVC().fit(X, y)
    assert capsys.readouterr() == ("", "")


def traced(job):
    """The memory that a job leaves behind, and its peak."""
    job()
    gc.collect()
    tracemalloc.start()
    try:
        job()
        gc.collect()
        sys._clear_internal_caches()  # The type cache has a fixed size, and holds on to attribute names.
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_many_small_fits_leave_nothing_behind():
    def fits(count):
        for seed in range(count):
            SVC(C=1 + seed).fit(X[:30], y[:30]).predict(X[:2])

    fits(2500)
    assert traced(lambda: fits(1250))[0] < 20_000


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_peak_memory(kernel):
    A, b = noisy_classes(12_000, 100)
    model = SVC(kernel=kernel, C=0.1, cache_size=5)
    peak = traced(lambda: model.fit(A, b))[1]
    assert peak < 2 * A.nbytes + 5 * 2**20 + model.support_vectors_.nbytes + 40 * 8 * len(A)


LATE_FIT = """
import atexit, threading
import numpy as np
import widemargin as wm

X = np.random.default_rng(0).normal(size=(3000, 10))
y = np.digitize(X[:, 0], [-0.5, 0.5])

def fit_and_score():
    search = wm.SVMSearchCV(wm.SVC(), {"gamma": [0.05, 0.1]}, cv=2)
    models = wm.SVC(), wm.LinearSVC(), wm.ApproximateSVR(n_components=100), search
    print(all(model.fit(X, y).score(X, y) > 0.7 for model in models))

def run_after_main_thread():
    threading.main_thread().join()
    fit_and_score()
"""


@pytest.mark.parametrize(
    "statement",
    [
        "threading.Thread(target=run_after_main_thread).start()",
        "atexit.register(fit_and_score)",
        "wm.SVC().fit(X, y); atexit.register(fit_and_score)",
    ],
)
def test_fit_and_predict_after_main_thread_ends(statement):
    result = subprocess.run([sys.executable, "-c", LATE_FIT + statement], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("True", "")


def test_caller_runs_all_tasks_if_no_thread_can_start(monkeypatch):
    def refuse_start(_):
        raise RuntimeError("can't start new thread")

    completed = []
    monkeypatch.setattr(threads, "_pool", lambda: ThreadPool(2))
    monkeypatch.setattr(threading.Thread, "start", refuse_start)
    run_all(completed.append, range(5), 3)
    assert completed == list(range(5))


@pytest.mark.parametrize(("container_limit", "expected"), [(None, 2**33), (2**30, 2**30), (2**34, 2**33)])
def test_memory_guard_uses_lower_of_physical_memory_and_container_limit(container_limit, expected, monkeypatch):
    budget = container_limit and SimpleNamespace(limit=container_limit)
    monkeypatch.setattr(memory.proclimits, "get_memory_budget", lambda: budget)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**33))
    monkeypatch.setattr(inputs, "memory_bytes", memory.get_memory_limit.__wrapped__)
    with pytest.raises(ValueError, match=f"limited to {expected / 2**30:.1f} GB"):
        SVC().fit(np.broadcast_to(0.0, (expected // 800, 100)), y)
