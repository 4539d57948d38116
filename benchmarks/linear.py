"""Time the linear and approximate estimators beside scikit-learn, on generated data.

    python benchmarks/linear.py linear                     LinearSVC and LinearSVR, with the objectives reached
    python benchmarks/linear.py growth 10000 100000        time, memory and accuracy as the rows grow

Needs Linux or macOS, for the memory figures.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import widemargin

FEATURES, TEST_ROWS, BLOCK = 20, 50_000, 250_000


def table(rows, features, classes=2):
    return make_classification(rows, features, n_informative=features // 2, n_classes=classes, random_state=0)


def documents(rows=20_000, words=50_000, length=100, topics=8):
    """Word counts that follow Zipf's law, with a tenth of each document drawn from its topic's own ranking."""
    rng = np.random.default_rng(0)
    y, ranks = rng.integers(topics, size=rows), (words ** rng.random((rows, length))).astype(np.int32)
    own = rng.random((rows, length)) < 0.1
    columns = np.where(own, (ranks + 997 * (1 + y[:, None])) % words, ranks).ravel().astype(np.int32)
    counts = sp.csr_matrix((np.log1p(ranks.ravel()), (np.arange(rows).repeat(length), columns)), (rows, words))
    return normalize(counts), np.where(rng.random(rows) < 0.1, rng.integers(topics, size=rows), y)


LINEAR_ROWS = {
    "200,000 x 20": ("LinearSVC", {}, lambda: table(200_000, 20)),
    "50,000 x 20, hinge": ("LinearSVC", {"loss": "hinge"}, lambda: table(50_000, 20)),
    "10,000 x 200, 5 classes": ("LinearSVC", {}, lambda: table(10_000, 200, 5)),
    "20,000 x 100, l1": ("LinearSVC", {"penalty": "l1", "C": 0.01}, lambda: table(20_000, 100)),
    "text, 8 classes": ("LinearSVC", {}, documents),
    "text, Crammer-Singer": ("LinearSVC", {"multi_class": "crammer_singer"}, lambda: documents(5000)),
    "breast cancer unscaled, hinge": ("LinearSVC", {"loss": "hinge"}, lambda: load_breast_cancer(return_X_y=True)),
    "50,000 x 20, regression": ("LinearSVR", {}, lambda: make_regression(50_000, 20, noise=10, random_state=0)),
}


def objective(model, X, y):
    weights = np.append(model.coef_, model.intercept_)
    if not hasattr(model, "classes_"):
        return weights @ weights / 2 + model.C * abs(y - model.predict(X)).sum()
    scores = model.decision_function(X).reshape(len(y), -1)
    own = y[:, None] == model.classes_[-scores.shape[1] :]
    if model.multi_class == "crammer_singer":
        loss = (scores + ~own).max(axis=1) - scores[own]
    else:
        loss = np.maximum(1 - np.where(own, scores, -scores), 0) ** (1 if model.loss == "hinge" else 2)
    return (abs(weights).sum() if model.penalty == "l1" else weights @ weights / 2) + model.C * loss.sum()


def best_time(model, X, y):
    """Of up to three fits, fewer when they are long."""
    times = []
    while len(times) < 3 and sum(times) < 2:
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def linear_results():
    """For each row: its name, our seconds, scikit-learn's, and its objective over ours. Both use their defaults."""
    for name, (kind, options, load) in LINEAR_ROWS.items():
        X, y = load()
        ours, theirs = getattr(widemargin, kind)(**options).fit(X, y), getattr(svm, kind)(**options, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds = best_time(ours, X, y), best_time(theirs, X, y)
        yield name, *seconds, objective(theirs, X, y) / objective(ours, X, y)


def clusters(rows, seed):
    """Two classes of 50 overlapping Gaussian clusters each, which no hyperplane separates."""
    centres, rng = np.random.default_rng(0).normal(size=(100, FEATURES)), np.random.default_rng(seed + 1)
    cluster = rng.integers(len(centres), size=rows)
    return centres[cluster] + rng.normal(size=(rows, FEATURES)), cluster % 2


# Each estimator, and the most rows that it is given.
GROWING = {
    "SVC": (lambda: widemargin.SVC(), 300_000),
    "ApproximateSVC": (lambda: widemargin.ApproximateSVC(), np.inf),
    "LinearSVC": (lambda: widemargin.LinearSVC(), np.inf),
    "Nystroem": (lambda: make_pipeline(Nystroem(gamma=0.025, n_components=1000, random_state=0), svm.LinearSVC()), 1e5),
}


def _fit_mapped(name, folder):
    X, y, make = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy"), GROWING[name][0]
    make().fit(X[:3000], y[:3000])
    start = time.perf_counter()
    model = make().fit(X, y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return seconds, peak, model.score(*clusters(TEST_ROWS, 10**6))


def growth_results(sizes, names=tuple(GROWING)):
    """For each fit, in a process of its own: rows, name, seconds, peak GB with the mapped data, and test accuracy."""
    for rows in sizes:
        with tempfile.TemporaryDirectory() as place:
            folder, y = Path(place), np.empty(rows, np.int8)
            np.lib.format.open_memmap(folder / "X.npy", "w+", np.float64, (rows, FEATURES))
            for first in range(0, rows, BLOCK):
                part, X = slice(first, first + BLOCK), np.load(folder / "X.npy", mmap_mode="r+")
                X[part], y[part] = clusters(len(y[part]), first)
            np.save(folder / "y.npy", y)
            for name in names:
                if rows <= GROWING[name][1]:
                    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                        yield rows, name, *process.submit(_fit_mapped, name, folder).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["linear", "growth"])
    parser.add_argument("rows", type=int, nargs="*", default=[10**4, 10**5, 10**6])
    parser.add_argument("--only", nargs="+", choices=list(GROWING), default=list(GROWING))
    args = parser.parse_args()
    if args.table == "linear":
        print(f"{'':32}{'widemargin':>11}{'sklearn':>11}{'ratio':>8}  sklearn's objective over ours")
        for name, ours, theirs, objectives in linear_results():
            print(f"{name:32}{ours:9.3f} s{theirs:9.3f} s{theirs / ours:7.1f}x  {objectives:.4f}", flush=True)
    else:
        for rows, name, seconds, peak, accuracy in growth_results(args.rows, args.only):
            print(f"{rows:>11,} {name:16}{seconds:9.3f} s{peak:6.2f} GB  accuracy {accuracy:.4f}", flush=True)


if __name__ == "__main__":
    main()
