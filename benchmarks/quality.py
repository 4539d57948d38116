"""What probabilities and the search with no grid cost, and how good they are on held-out rows."""

import time

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

import widemargin
from benchmarks.contest import best_time
from benchmarks.datasets import load

PROBABILITY = ["data", "plain fits", "log loss", "`CalibratedClassifierCV`"]
AUTOMATIC = ["data", "rows", "candidates", "share of the time", "score", "dense grid's score"]


def probability(workload, folder):
    (X, y), n = load(workload, folder), workload.train
    plain, calibrated = (widemargin.SVC(probability=on, random_state=0, **workload.params) for on in (False, True))
    seconds = [best_time(lambda m=model: m.fit(X[:n], y[:n]), 0.3, 3)[0] for model in (plain, calibrated)]
    reference = CalibratedClassifierCV(plain, ensemble=False).fit(X[:n], y[:n])
    losses = (log_loss(y[n:], model.predict_proba(X[n:])) for model in (calibrated, reference))
    return [workload.name, f"{seconds[1] / seconds[0]:.1f}", *(f"{loss:.3f}" for loss in losses)]


def automatic(workload, folder):
    (X, y), n = load(workload, folder), workload.train
    dense = {"C": np.logspace(-2, 3, 11), "gamma": np.logspace(-4, 1, 11)}
    model, seconds = getattr(widemargin, workload.model)(), []
    searches = [widemargin.SVMSearchCV(model, grid) for grid in (None, None, dense)]  # The first may compile.
    for search in searches:
        start = time.perf_counter()
        search.fit(X[:n], y[:n])
        seconds.append(time.perf_counter() - start)
    scores = (f"{search.score(X[n:], y[n:]):.3f}" for search in searches[1:])
    return [workload.name, f"{n:,}", len(searches[1].cv_results_["params"]), f"{seconds[1] / seconds[2]:.0%}", *scores]
