"""The log transform of skewed columns: its selection, model file and export."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm

SKEWS = {
    "lognormal": lambda z: np.exp(4 * z + 8),
    "shifted": lambda z: 1000 + np.exp(3 * z),
    "left": lambda z: -5 - np.exp(3 * z),
    "signed": lambda z: np.sinh(4 * z),
}


def make_frame(seed=0, row_count=300):
    z = np.random.default_rng(seed).normal(size=(len(SKEWS) + 1, row_count))
    frame = pd.DataFrame({name: skew(values) for (name, skew), values in zip(SKEWS.items(), z, strict=False)})
    frame["ward"] = np.where(z[-1] > 0, "north", "south")
    frame["dose"] = np.where(z[-1] > 1, -999, z[-1] % 0.1)
    return frame.assign(label=z[:-1].sum(axis=0) + 3 * (z[-1] > 1) > 0.5)


@pytest.fixture(scope="module", params=["linear", "rbf"])
def study(request):
    return wm.train(make_frame(), test=make_frame(1), kernel=request.param, C=3)


def test_skewed_columns_are_transformed(study):
    assert study.model.preprocessing.log_transform.indices.tolist() == [0, 1, 2, 3]
    assert study.model.preprocessing.indicator_indices == (5,)
    assert study.summary["test"]["accuracy"] > 0.9


@pytest.mark.filterwarnings("ignore:Column .a. all but gives")
def test_column_with_a_linear_effect_is_not_transformed():
    a, b = np.exp(np.random.default_rng(0).normal(size=(2, 300)) * [[1], [3]])
    frame = pd.DataFrame({"a": a, "b": b, "target": a + np.log(b)})
    assert wm.train(frame, kernel="linear").model.preprocessing.log_transform.indices.tolist() == [1]
    assert wm.train(frame.assign(target=a), drop="b", kernel="linear").model.preprocessing.log_transform is None


def test_test_rows_do_not_affect_the_transform():
    tests = make_frame(1), make_frame(2).assign(lognormal=1.0)
    first, second = (wm.train(make_frame(), test=test, kernel="linear", C=1) for test in tests)
    np.testing.assert_array_equal(first.model.preprocessing.log_transform, second.model.preprocessing.log_transform)


@pytest.mark.filterwarnings("ignore:Unlike the training data")
def test_transform_is_saved_and_exported(study, ship, tmp_path):
    frame = make_frame(2, 100)
    frame.iloc[:4, :4] = np.tile([[0], [-1e6], [np.nan], [1e12]], 4)
    study.save(tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    np.testing.assert_array_equal(loaded.predict_proba(frame), study.predict_proba(frame))
    ship(loaded, frame)
    ship(loaded, frame, precision="double")
