"""Fits, predictions and searches on a cluster of worker processes, against the same on one machine."""

import json
import os
import pickle
import threading
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import kkt_gap, noisy_classes
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, FitFailedWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import widemargin as wm
from widemargin.cli.main import main
from widemargin.cluster import blocks, candidates
from widemargin.cluster.alignment import in_memory
from widemargin.estimators import inputs
from widemargin.search import spreading

pytestmark = pytest.mark.usefixtures("client")

UNEVEN = (0, 7, 1500, 0, 1, 2492, 0)


@pytest.fixture(autouse=True)
def small_first_sample(monkeypatch):
    monkeypatch.setattr(candidates, "FIRST_ROWS", 300)


def data(model, classes=2, n=4000):
    """Sorted by target, so that most blocks hold one class."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=n)
    if "SVR" not in type(model).__name__:
        y = np.searchsorted(np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 1.5), y)
    order = y.argsort(kind="stable")
    return X[order], y[order]


def spread(X, y, rows=UNEVEN):
    return da.from_array(X, (rows, 2)), da.from_array(y, 900)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (wm.SVC(C=10), 2),
        (wm.SVC(kernel="linear", class_weight="balanced"), 2),
        (wm.SVC(kernel="poly", coef0=1, decision_function_shape="ovo"), 4),
        (wm.SVC(multi_class="ovr", class_weight={0: 2}), 3),
        (wm.NuSVC(nu=0.1), 2),
        (wm.NuSVC(nu=0.7), 2),
        (wm.NuSVC(nu=0.2, decision_function_shape="ovo"), 3),
        (wm.SVR(epsilon=0.15), 0),
        (wm.NuSVR(nu=0.1), 0),
        (wm.OneClassSVM(nu=0.05), 2),
    ],
    ids=str,
)
def test_a_kernel_model_is_the_one_of_a_single_machine(model, classes):
    X, y = data(model := clone(model).set_params(tol=1e-5), classes)
    local, remote = clone(model).fit(X, y), clone(model).fit(*spread(X, y))
    assert kkt_gap(remote, X, y) <= 2 * model.tol
    assert remote.shape_fit_ == X.shape
    np.testing.assert_array_equal(remote.support_vectors_, X[remote.support_])
    np.testing.assert_allclose(scores(remote, X), scores(local, X), atol=1e-3)
    if len(remote.support_) < 1000:
        assert remote.cluster_report_.most_rows < len(X) / 2
    if isinstance(model, wm.OneClassSVM):
        assert (remote.predict(X) < 0).mean() <= model.nu


def test_the_model_does_not_depend_on_the_blocks():
    X, y = data(model := wm.SVC(gamma=0.3))
    first, second = (clone(model).fit(*spread(X, y, rows)) for rows in (UNEVEN, 1000))
    np.testing.assert_array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize("model", [wm.SVC(), wm.NuSVC(nu=0.05), wm.NuSVR(nu=0.1)], ids=str)
def test_weights_repeats_and_float32(model):
    X, y = data(model, 3)
    X, weights = X.round(0).astype(np.float32) if isinstance(model, wm.SVC) else X, np.arange(len(y)) % 4 / 2
    weights[:1507] *= isinstance(model, wm.NuSVC)  # A whole block, and for SVC a whole class.
    model = clone(model).fit(*spread(X, y), sample_weight=da.from_array(weights, 333))
    assert kkt_gap(model, X, y, weights) <= 2 * model.tol


def test_a_rare_class_is_found_and_small_data_is_fitted_whole():
    X, y = data(wm.SVC())
    y[-2:] = 2
    assert kkt_gap(wm.SVC(class_weight="balanced").fit(da.from_array(X, 1000), y), X, y) <= 2e-3
    few = wm.SVC().fit(da.from_array(X[::20], 30), list(y[::20]))
    np.testing.assert_allclose(few.dual_coef_, wm.SVC().fit(X[::20], y[::20]).dual_coef_, atol=1e-6)


def test_sparse_blocks():
    X = sp.random(1500, 300, density=0.03, format="csr", random_state=0)
    y = (X @ np.cos(np.arange(300)) > 0).astype(int)
    lazy = da.from_array(X, (400, 300), asarray=False)
    model = wm.SVC().fit(lazy, y)
    assert kkt_gap(model, X, y) <= 2e-3
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X))


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC(), wm.ApproximateSVC(n_components=40)], ids=str)
def test_data_frames_with_text_labels_and_empty_partitions(model):
    X, y = data(model)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.array(["no", "yes"])[y], row=range(len(y)))
    lazy = dd.from_pandas(frame, npartitions=8).query("row < 900 or row > 1600")
    frame, features = lazy.compute(), list("abcd")
    remote, local = (clone(model).fit(each[features], each["kind"]) for each in (lazy, frame))
    assert list(remote.feature_names_in_) == features
    np.testing.assert_allclose(scores(remote, lazy[features]).compute(), scores(local, frame[features]), atol=0.01)
    labelled = lazy.assign(answer=remote.predict(lazy[features])).compute()
    assert list(labelled["answer"]) == list(remote.predict(frame[features]))
    assert remote.score(lazy[features], lazy["kind"]) == remote.score(frame[features], frame["kind"])
    with pytest.raises(ValueError, match="feature names should match"):
        remote.predict(lazy[list("badc")])


@pytest.mark.parametrize("model", [wm.SVC(), wm.NuSVC(nu=0.4), wm.LinearSVC()], ids=str)
def test_probabilities_are_as_good(model, monkeypatch):
    monkeypatch.setattr(candidates, "FIRST_ROWS", 1000)
    X, y = noisy_classes(6000, classes=3)
    model = clone(model).set_params(probability=True, random_state=0)
    local, remote = clone(model).fit(X[:4000], y[:4000]), clone(model).fit(*spread(X[:4000], y[:4000]))
    lazy = remote.predict_proba(da.from_array(X[4000:], 700))
    assert log_loss(y[4000:], lazy.compute()) < log_loss(y[4000:], local.predict_proba(X[4000:])) + 0.01


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (wm.LinearSVC(class_weight="balanced"), 3),
        (wm.LinearSVC(loss="hinge", tol=1e-6), 2),
        (wm.LinearSVR(epsilon=0.1, tol=1e-6), 0),
        (wm.LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False), 0),
        (wm.ApproximateSVC(n_components=60, tol=1e-6), 3),
        (wm.ApproximateSVR(n_components=60, tol=1e-6), 0),
    ],
    ids=str,
)
def test_a_primal_model_is_the_one_of_a_single_machine(model, classes):
    X, y = data(model, classes)
    weights = np.arange(len(y)) % 3
    local, remote = clone(model).fit(X, y, weights), clone(model).fit(*spread(X, y), weights)
    assert remote.kkt_gap_ <= model.tol
    assert remote.cluster_report_.most_rows <= 60
    np.testing.assert_allclose(scores(remote, X), scores(local, X), atol=5e-3)


def test_wide_and_ill_conditioned_linear_problems():
    X, y = data(model := wm.LinearSVC(tol=1e-6))
    wide = sp.hstack([X, sp.random(len(y), 5000, density=0.001, random_state=0)], format="csr")
    remote = clone(model).fit(da.from_array(wide, (2000, -1), asarray=False), y)
    np.testing.assert_allclose(scores(remote, wide), scores(clone(model).fit(wide, y), wide), atol=0.02)
    twins = 1e6 * np.hstack([X, X])  # Too alike for a Cholesky factor.
    remote = clone(model).fit(da.from_array(twins, (300, -1)), y)
    np.testing.assert_allclose(scores(remote, twins), scores(clone(model).fit(twins, y), twins), atol=0.02)


def kill_a_worker_in_mid_fit(client, monkeypatch):
    gather, killed = blocks.Blocks.gather, []

    def gather_after_a_death(self, futures):
        if self.traffic.rounds == 7:
            victim = client.who_has(self.futures[:1])[self.futures[0].key][0]
            killed.append(client.run(os.getpid, workers=[victim])[victim])
            os.kill(killed[0], 9)
        return gather(self, futures)

    monkeypatch.setattr(blocks.Blocks, "gather", gather_after_a_death)
    return killed


@pytest.mark.parametrize("model", [wm.SVC(), wm.ApproximateSVC(n_components=40)], ids=str)
def test_a_worker_killed_in_mid_fit_changes_nothing(model, client, monkeypatch):
    X, y = data(model)
    calm, killed = clone(model).fit(*spread(X, y, 500)), kill_a_worker_in_mid_fit(client, monkeypatch)
    shaken = clone(model).fit(*spread(X, y, 500))
    client.wait_for_workers(2)
    assert killed
    np.testing.assert_array_equal(shaken.dual_coef_, calm.dual_coef_)


def test_predictions_are_lazy_and_keep_the_model_of_the_call():
    X, y = data(model := wm.SVC(), 3)
    model.fit(X[::9], y[::9])

    def fail():
        raise AssertionError("computed")

    never = da.from_delayed(dask.delayed(fail)(), (10, 4), float)
    assert model.decision_function(never).shape == (10, 3)
    lazy, expected = model.predict(spread(X, y)[0]), model.predict(X)
    model.fit(X[::9], 2 - y[::9])
    assert lazy.shape == (len(X),)
    np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(NotFittedError):
        wm.SVR().predict(never)
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(never[:, :2])


def test_a_fitted_model_holds_nothing_of_the_cluster(tmp_path):
    X, y = data(model := wm.SVC(warm_start=True))
    model.fit(*spread(X, y))
    wm.save(model, tmp_path / "model.wm")
    for copy in wm.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.decision_function(X), model.decision_function(X))
    assert model.fit(X, y).n_iter_[0] < 20
    assert not hasattr(model, "cluster_report_")


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (wm.SVC(kernel="precomputed"), "kernel='precomputed'"),
        (wm.ApproximateSVR(kernel=np.inner), "callable kernel"),
        (wm.LinearSVC(penalty="l1"), "penalty='l1'"),
        (wm.LinearSVC(multi_class="crammer_singer"), "crammer_singer"),
        (wm.NuSVC(nu=0.9), "largest feasible nu is 0.707"),
    ],
)
def test_what_cannot_run_is_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        model.fit(*spread(*data(wm.SVC())))
    assert not hasattr(model, "classes_")


def test_bad_data_is_named():
    X, y = data(model := wm.SVC())
    for message, rows, labels, weights in [
        ("NaN", np.where(X > 3, np.nan, X), y, None),
        ("X has 4000 rows and y has 3999", X, y[1:], None),
        ("got 1 class", X, 0 * y, None),
        ("Unknown label type", X, X[:, 0], None),
        ("requires y", X, None, None),
        ("zero or negative weights", X, y, 0 * y),
        ("two dimensions", X[:, 0], y, None),
        ("0 samples", X[:0], y[:0], None),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(da.from_array(rows, 1000), labels, weights)


def test_too_many_support_vectors_are_foreseen(monkeypatch):
    rng, seen, renew = np.random.default_rng(0), [], candidates.Candidates.renew
    X, y = da.from_array(rng.normal(size=(100_000, 2)), 25_000), rng.integers(2, size=100_000)
    monkeypatch.setattr(inputs, "memory_bytes", lambda: 30e6)
    monkeypatch.setattr(candidates.Candidates, "renew", lambda self, *a: seen.append(len(self.X)) or renew(self, *a))
    with pytest.raises(ValueError, match=r"heading for .* support vectors.*ApproximateSVC"):
        wm.SVC().fit(X, y)
    assert max(seen) < 10_000


@pytest.mark.parametrize("limit", [{"max_iter": 50}, {"max_time": 1e-3}])
def test_limits_warn_and_claim_no_gap(limit):
    X, y = data(model := wm.SVC(**limit))
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model.fit(*spread(X, y))
    assert (model.fit_status_, model.kkt_gap_) == (1, np.inf)


def test_a_search_is_spread_and_its_data_sent_once(monkeypatch):
    class Witness(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            self.process_ = os.getpid(), threading.get_ident()
            return self

        def transform(self, X):
            return X

    X, y = noisy_classes(600, features=200, classes=3)
    grid = {"nusvc__nu": [0.3, 0.5, 0.999], "nusvc__gamma": [0.001, 0.01]}
    scoring = {"accuracy": "accuracy", "process": lambda model, *_: model[0].process_[0]}
    search = wm.SVMSearchCV(
        make_pipeline(Witness(), StandardScaler(), wm.NuSVC()), grid, scoring=scoring, refit="accuracy"
    )
    sizes = []
    monkeypatch.setattr(spreading, "shared", lambda to, data: sizes.append(len(data)) or blocks.shared(to, data))
    with pytest.warns(FitFailedWarning, match="infeasible"):
        local = clone(search).fit(X, y)
    with joblib.parallel_config(backend="dask"), pytest.warns(FitFailedWarning, match="infeasible"):
        search.fit(da.from_array(X, 100), y)
    assert X.nbytes < sum(sizes) < 1.2 * X.nbytes
    assert os.getpid() not in search.cv_results_["split0_test_process"]
    np.testing.assert_allclose(
        search.cv_results_["mean_test_accuracy"], local.cv_results_["mean_test_accuracy"], atol=0.002
    )
    np.testing.assert_allclose(search.oof_scores_, local.oof_scores_, atol=0.01)


def test_an_earlier_step_that_fails_on_a_worker_fails_its_cells():
    X, y = noisy_classes(200)
    pipeline = make_pipeline(FunctionTransformer(), wm.SVC())
    search = wm.SVMSearchCV(pipeline, {"functiontransformer__func": [np.abs, lambda X: 1 // 0]})
    with joblib.parallel_config(backend="dask"):
        with pytest.warns(FitFailedWarning, match="ZeroDivisionError"):
            assert list(search.fit(X, y).cv_results_["status"]) == ["ok", "failed"]
        with pytest.raises(ZeroDivisionError):
            search.set_params(error_score="raise").fit(X, y)


def test_train_with_a_scheduler(client, tmp_path, capsys):
    def summary(*options):
        assert main(["train", "--example", "wine", "--json", "-o", str(tmp_path / "wine.wm"), *options]) == 0
        return json.loads(capsys.readouterr().out)

    def tasks_run():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    local, before = summary(), tasks_run()
    remote = summary("--scheduler", client.scheduler.address)
    assert tasks_run() > before + 20
    assert (remote["params"], remote["test"]) == (local["params"], pytest.approx(local["test"]))


def reordered(how):
    X, y = data(wm.SVC())
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, key=np.arange(len(y)) % 50)
    lazy, keys = dd.from_pandas(frame, npartitions=4), dd.from_pandas(pd.DataFrame({"key": range(50)}), npartitions=3)
    lazy = lazy.merge(keys, on="key", broadcast=False) if how == "merge" else getattr(lazy, how)("key")
    return frame, lazy


@pytest.mark.parametrize("method", ["p2p", "tasks", "disk"])
@pytest.mark.parametrize("how", ["set_index", "sort_values", "merge"])
def test_columns_of_a_reordered_frame_stay_in_step_or_are_refused(how, method):
    with dask.config.set({"dataframe.shuffle.method": method, "scheduler": "sync" if method == "disk" else None}):
        _, lazy = reordered(how)
        with pytest.raises(ValueError, match="rows may not match"):
            in_memory(lazy[list("abcd")].values, lazy["a"].values)
        whole, kept = lazy[list("abcd")].values, lazy.persist()
        for pair in (lazy[list("abcd")], lazy["a"]), (whole, whole[:, 0]), (kept[["a", "b"]].values, kept["a"].values):
            rows, column = in_memory(*pair)
            np.testing.assert_array_equal(np.asarray(rows)[:, 0], column)


@pytest.mark.parametrize("how", ["set_index", "sort_values", "merge"])
@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC()], ids=str)
def test_rows_of_a_reordered_frame_keep_their_labels(model, how):
    (frame, lazy), features = reordered(how), list("abcd")
    remote, local = (clone(model).fit(each[features], each["y"]) for each in (lazy, frame))
    np.testing.assert_allclose(scores(remote, frame[features]), scores(local, frame[features]), atol=0.01)
    assert remote.score(lazy[features], lazy["y"]) == remote.score(frame[features], frame["y"])


@pytest.mark.parametrize("how", ["set_index", "sort_values", "merge"])
def test_answers_join_the_rows_of_a_reordered_frame(how):
    (frame, lazy), features = reordered(how), list("abcd")
    model = wm.SVR().fit(frame[features][::9], frame["a"][::9])
    joined = lazy.assign(answer=model.predict(lazy[features])).compute()
    np.testing.assert_allclose(joined["answer"], model.predict(joined[features]))


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC()], ids=str)
def test_a_block_that_comes_back_in_another_order_is_noticed(model, client, monkeypatch):
    X, y = data(model)
    fickle = da.from_array(X, (1000, -1)).map_blocks(lambda rows: np.random.default_rng().permutation(rows))
    kill_a_worker_in_mid_fit(client, monkeypatch)
    with pytest.raises(RuntimeError, match="in another order"):
        clone(model).fit(fickle, y)
    client.wait_for_workers(2)


def test_a_fingerprint_tells_the_order_of_any_block():
    flags, one_column = sp.csr_array(np.eye(200)), np.zeros((200, 42))
    one_column[:, 1] = np.arange(200)
    for block in flags, one_column, np.arange(200).astype(str).astype(object):
        same, turned = (blocks._fingerprint(block[np.arange(200)[::step]]) for step in (1, -1))
        assert blocks._fingerprint(block) == same != turned


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC()], ids=str)
def test_worker_warning_reaches_caller_once_per_fit(model):
    X, y = data(model)
    for _ in range(2):
        with pytest.warns(DataConversionWarning, match="column-vector") as caught:
            clone(model).fit(*spread(X, y[:, None]))
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("final", [wm.SVR(epsilon=100), OneVsRestClassifier(wm.SVC())], ids=["fast_path", "fallback"])
def test_search_warnings_on_workers_reach_caller(final):
    def transform_with_warning(X):
        warnings.warn("issued by a transformer", UserWarning, stacklevel=1)
        return X

    search = wm.SVMSearchCV(make_pipeline(FunctionTransformer(transform_with_warning), final), {}, cv=2, refit=False)
    for _ in range(2):
        with joblib.parallel_config(backend="dask"), pytest.warns(UserWarning, match="by a transformer|tube") as caught:
            search.fit(*noisy_classes(100))
        assert len({str(warning.message) for warning in caught}) == (2 if isinstance(final, wm.SVR) else 1)
        assert {warning.filename for warning in caught} == {__file__}
