import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_wine

import widemargin
from widemargin.study import preparing


def test_a_study_predicts_new_rows(study, patients):
    new = patients(400, seed=1)
    assert study.summary["features"] == ["size", "cost", "ward"]
    assert list(study.classes_) == ["benign", "malignant"]
    assert (study.predict(new) == new.diagnosis).mean() == study.evaluate(new)["test"]["accuracy"] > 0.82
    np.testing.assert_array_equal(study.predict(new), study.classes_[1 * (study.predict_proba(new)[:, 1] >= 0.5)])
    reordered = new.iloc[:, ::-1].drop(columns="diagnosis").rename(columns=str.upper).assign(more=1)
    np.testing.assert_array_equal(study.decision_function(reordered), study.decision_function(new))


def test_the_test_rows_shape_nothing(patients):
    new = patients(seed=1).drop(columns="patient_id")
    odd = new.assign(size=new["size"] * 2, diagnosis=new.diagnosis.to_numpy()[::-1])
    first, second = (widemargin.train(patients(), test=test) for test in (new, odd))
    np.testing.assert_array_equal(first.predict_proba(new), second.predict_proba(new))
    assert first.summary["test"] == first.evaluate(new)["test"] != second.summary["test"]


def test_preprocessing_is_learned_inside_each_fold(patients, monkeypatch):
    sizes, learn = set(), preparing.learn_preprocessing
    monkeypatch.setattr(preparing, "learn_preprocessing", lambda raw, levels: sizes.add(len(raw)) or learn(raw, levels))
    widemargin.train(patients(), holdout=True)
    assert sizes == {96, 120}


def test_noise_scores_at_chance_however_often_rows_repeat():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 8))).assign(label=rng.integers(2, size=200))
    assert widemargin.train(pd.concat([frame] * 3)).summary["test"]["accuracy"] < 0.7


def test_classes_first_and_no_header(tmp_path):
    X, y = load_wine(return_X_y=True)
    np.savetxt(tmp_path / "wine.data", np.column_stack([y + 1, X]), "%g", ",")
    study = widemargin.train(tmp_path / "wine.data", 1)
    assert len(study.summary["features"]) == 13
    assert (study.predict(tmp_path / "wine.data") == y + 1).mean() > 0.95
    with pytest.warns(UserWarning, match="without the target"):
        np.testing.assert_array_equal(study.predict(X), study.predict(tmp_path / "wine.data"))


def test_regression_does_not_depend_on_the_units(patients):
    frame = patients().assign(target=lambda f: (f["size"] - 20) ** 2 / 10 + 3 * (f.ward == "none"))
    small = widemargin.train(frame, "target", epsilon=0.25, C=30, gamma=0.1)
    large = widemargin.train(frame.assign(target=frame.target * 1e6 + 1e9), "target", epsilon=0.25e6, C=30, gamma=0.1)
    assert small.summary["test"]["r2"] > 0.9 > small.summary["baselines"]["linear"]["r2"]
    assert large.summary["params"]["epsilon"] == pytest.approx(0.25e6)
    np.testing.assert_allclose((large.predict(frame) - 1e9) / 1e6, small.predict(frame), atol=0.05)


@pytest.mark.filterwarnings("ignore:Unlike the training data")
def test_novelty_flags_its_share_of_new_rows():
    rng = np.random.default_rng(0)
    normal, new = (pd.DataFrame(rng.normal(size=(n, 6))) for n in (500, 3000))
    study = widemargin.train(normal, task="novelty")
    assert 0.02 < (study.predict(new) == "novel").mean() < 0.08
    assert (study.predict(new + 5) == "novel").all()
    labelled = pd.concat([normal.assign(state="fine"), (new[:20] + 3).assign(state="fault")])
    scores = widemargin.train(labelled, "state", task="novelty").summary["test"]
    assert min(scores["auc"], scores["sensitivity"]) > 0.9


def test_sensitivity_moves_the_labels():
    frame = load_breast_cancer(as_frame=True).frame
    study = widemargin.train(frame, positive=0, sensitivity=0.95)
    cut = study.summary["threshold"]
    assert cut < 0.4
    assert study.summary["sensitivity_aim"]["enough_positives"]
    np.testing.assert_array_equal(study.predict(frame) == 0, study.predict_proba(frame)[:, 1] >= cut)
    assert "specificity from" in study.report()


def test_too_few_positives_are_reported(patients):
    with pytest.warns(UserWarning, match="too few positives"):
        assert "too few positives" in widemargin.train(patients(80), sensitivity=0.99).report()


def test_class_weights_reach_the_labels(study, patients):
    weighted, new = widemargin.train(patients(), class_weight={"malignant": 9}), patients(400, seed=1)
    assert weighted.summary["threshold"] == pytest.approx(0.1)
    assert weighted.evaluate(new)["test"]["sensitivity"] > study.evaluate(new)["test"]["sensitivity"]


@pytest.mark.parametrize(
    ("target", "options", "params"),
    [
        ("diagnosis", {"C": 2.0}, {"C": 2}),
        ("diagnosis", {"gamma": 0.07}, {"gamma": 0.07}),
        ("diagnosis", {"kernel": "rbf"}, {"kernel": "rbf"}),
        ("diagnosis", {"kernel": "linear", "C": 1.0}, {"kernel": "linear", "C": 1}),
        ("diagnosis", {"kernel": "poly", "degree": 2, "coef0": 0.5}, {"degree": 2, "coef0": 0.5}),
        ("diagnosis", {"nu": 0.4}, {"model": "NuSVC", "nu": 0.4}),
        ("diagnosis", {"approximate": 20}, {"model": "ApproximateSVC", "n_components": 20}),
        ("ward", {"multi_class": "ovr", "class_weight": "balanced"}, {"multi_class": "ovr"}),
        ("size", {"nu": 0.5, "gamma": 0.1}, {"model": "NuSVR"}),
    ],
)
def test_options_reach_the_model(patients, target, options, params):
    study = widemargin.train(patients(), target, holdout=True, **options)
    assert params.items() <= study.summary["params"].items()
    assert "<svg" in study.report()


@pytest.mark.parametrize("width", [250, 400])
def test_sparse_files_stay_sparse_whatever_the_test_files_width(tmp_path, width):
    X = sp.random(400, 400, 0.05, "csr", random_state=np.random.RandomState(0)).toarray()
    y = np.arange(400) % 2
    X[:, :5] = y[:, None] * 1000.0 * (np.random.default_rng(0).random((400, 5)) < 0.6)
    dump_svmlight_file(X[:300, :300], y[:300], str(tmp_path / "train"), zero_based=False)
    dump_svmlight_file(X[300:, :width], y[300:], str(tmp_path / "test"), zero_based=False)
    study = widemargin.train(tmp_path / "train", test=tmp_path / "test", kernel="linear")
    assert sp.issparse(study.search.best_estimator_[-1].support_vectors_)
    assert study.summary["test"]["accuracy"] > 0.9


def test_a_test_file_that_overlaps_is_noticed(patients):
    with pytest.warns(UserWarning, match="too") as caught:
        widemargin.train(patients(), test=patients()[:30])
    assert ["Ids repeat across the split" in str(each.message) for each in caught] == [True, False]


@pytest.mark.parametrize(
    ("encoding", "words"), [("gbk", "北区 南区 门诊"), ("big5", "北區 南區 門診"), ("cp1252", "août été crèche")]
)
def test_one_row_is_read_in_the_training_files_encoding(tmp_path, patients, encoding, words):
    frame = patients().replace(dict(zip(["north", "south", "none"], words.split(), strict=True)))
    frame.to_csv(tmp_path / "all.csv", index=False, encoding=encoding)
    study = widemargin.train(tmp_path / "all.csv", encoding=encoding, holdout=True)
    for row in frame.drop_duplicates("ward").index:
        for saved_as in (encoding, "utf-8", "utf-16"):
            frame[row : row + 1].to_csv(tmp_path / "one.csv", index=False, encoding=saved_as)
            assert study.decision_function(tmp_path / "one.csv") == pytest.approx(study.decision_function(frame)[row])
