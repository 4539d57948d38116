"""The device code: on array-api-strict always, and on a GPU where there is one."""

import pickle
import sys
from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
import scipy.sparse as sp
from reference import kernel_values, kkt_gap, noisy_classes
from reference import scores as reference_scores
from sklearn.base import clone

import widemargin as wm
from widemargin.kernels import accelerated, gpu
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.operator import Workers

OPEN = gpu._open


def strict():
    # Arrays on this device refuse to become NumPy's or to mix with them, as a GPU's do.
    host, place = array_api_strict.Device("CPU_DEVICE"), array_api_strict.Device("device1")
    return gpu.Device("strict", array_api_strict, place, lambda array: np.asarray(array.to_device(host)), lambda: 2**28)


def cuda():
    try:
        return OPEN(0)
    except RuntimeError as error:
        pytest.skip(f"needs hardware: {error}")


@pytest.fixture(params=[strict, cuda])
def device(request, monkeypatch):
    """What device="cuda" opens. It takes work of any size, and `fetched` lists the sizes of its answers."""
    plain, fetched = request.param(), []

    def fetch(array):
        fetched.append(np.prod(array.shape))
        return plain.fetch(array)

    device = replace(plain, least_work=0, fetch=fetch)
    vars(device)["fetched"] = fetched
    monkeypatch.setattr(gpu, "_open", lambda number: device)
    return device


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("memory", [2**17, 2**28])
@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_blocks_and_products_stay_within_their_stated_rounding(device, name, memory, precise):
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, size=(700, 130)) + 5 * (name == "rbf")
    function, device = KernelFunction(name, 0.004, 3, 0.5), replace(device, free_bytes=lambda: memory)
    matrix, K = accelerated.DeviceMatrix(X, function, None, device), kernel_values(name, X, X, 0.004, 3, 0.5)
    rows, columns, weights = rng.permutation(700)[:333], rng.permutation(700)[:201], rng.normal(size=201)
    error = matrix.product(rows, columns, weights, precise, Workers()) - K[np.ix_(rows, columns)] @ weights
    assert (np.abs(error) <= matrix.rounding(precise)[rows] * np.linalg.norm(weights)).all()
    block = matrix.working_set(rows, precise)[0].data.values
    np.testing.assert_allclose(
        block, K[np.ix_(rows, rows)], atol=1e-13 if precise else 1e-5, rtol=1e-13 if precise else 1e-5
    )


def test_no_array_outgrows_the_memory(device, monkeypatch):
    X, sizes, link = np.random.default_rng(0).normal(size=(3000, 20)), [], accelerated.DeviceRows._link
    monkeypatch.setattr(
        accelerated.DeviceRows, "_link", lambda self, a: sizes.append(np.prod(a.shape)) or link(self, a)
    )
    rows = accelerated.DeviceRows(replace(device, free_bytes=lambda: 2**21), X, KernelFunction("rbf"), X[0], True)
    rows.product(np.arange(3000), rows, np.arange(1000), np.ones(1000), Workers())
    assert rows._kept is None
    assert 8 * max(sizes) <= 2**21 / 8


@pytest.mark.parametrize(
    ("model", "features", "classes"),
    [
        (wm.SVC(), 120, 2),
        (wm.SVC(C=1e4, gamma=0.003), 5, 2),
        (wm.SVC(kernel="poly", coef0=1, multi_class="ovr"), 8, 3),
        (wm.NuSVC(kernel="sigmoid", gamma=0.01, nu=0.7), 8, 2),
        (wm.SVR(), 120, 2),
        (wm.NuSVR(), 8, 2),
        (wm.OneClassSVM(nu=0.2), 8, 2),
    ],
    ids=str,
)
def test_a_fit_keeps_the_promise_and_scores_are_float64(device, model, features, classes):
    X, y = noisy_classes(2300, features, classes)
    X = X.astype(np.float32)
    model = clone(model).set_params(device="cuda").fit(X, y)
    assert len(device.fetched) > 3
    assert kkt_gap(model, X, y) <= 2 * model.tol
    device.fetched.clear()
    scores, answers = getattr(model, "decision_function", model.predict)(X[:500]), model.predict(X)
    assert device.fetched
    np.testing.assert_allclose(scores.reshape(500, -1), reference_scores(model, X[:500], X, y), atol=1e-7, rtol=1e-11)
    on_cpu = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    np.testing.assert_allclose(answers, on_cpu.predict(X), atol=1e-10)


@pytest.mark.parametrize("hard", ["shifted", "narrow", "sparse"])
def test_hard_data(device, hard):
    X, y = noisy_classes(2200, 60 if hard == "sparse" else 6)
    X = {"shifted": X + 1e9, "narrow": X + 1e4 * (X[:, :1] > 0), "sparse": sp.csr_array(X * (X > 1.2))}[hard]
    model = wm.SVC(gamma=0.3, device="cuda").fit(X, y)
    assert kkt_gap(model, X, y) <= 2 * model.tol
    np.testing.assert_allclose(model.decision_function(X), reference_scores(model, X, X, y)[:, 0], atol=1e-10)


def test_products_that_drop_digits_are_not_trusted(device, monkeypatch):
    assert device.keeps_float32()
    coarse = replace(
        device, fetch=lambda a: device.fetch(a) if a.dtype == device.xp.float64 else np.float16(device.fetch(a))
    )
    monkeypatch.setattr(gpu, "_open", lambda number: coarse)
    X, y = noisy_classes(2200)
    model = wm.SVC(device="cuda").fit(X, y)
    assert model.solver_report_.in_float64 == 1
    assert kkt_gap(model, X, y) <= 2 * model.tol


def test_a_search(device):
    X, y = noisy_classes(4400, classes=2)
    grid = {"C": [0.3, 3], "gamma": [0.03, 0.3]}
    here, there = (wm.SVMSearchCV(wm.SVC(device=name), grid, cv=2, refit=False).fit(X, y) for name in ("cpu", "cuda"))
    assert len(device.fetched) > 10
    np.testing.assert_allclose(there.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"], atol=1e-3)
    np.testing.assert_allclose(there.oof_scores_, here.oof_scores_, atol=0.01)


def test_what_a_device_cannot_take_is_refused_by_name(device):
    X, y = noisy_classes(50)
    with pytest.raises(ValueError, match="built-in kernel"):
        wm.SVC(kernel="precomputed", device="cuda").fit(X @ X.T, y)
    with pytest.raises(ValueError, match="up to 4,096 features"):
        wm.SVC(device="cuda").fit(sp.random(50, 5000, random_state=0), y)
    with pytest.raises(ValueError, match="'cpu', 'cuda' or 'cuda:N'"):
        wm.SVC(device="gpu").fit(X, y)


def test_the_error_says_what_is_missing(monkeypatch):
    X, y = noisy_classes(50)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RuntimeError, match=r"CuPy is not installed; PyTorch is not installed.*widemargin\[gpu\]"):
        wm.SVC(device="cuda:99").fit(X, y)
