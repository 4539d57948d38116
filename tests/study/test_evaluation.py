"""What `train` reports: nested cross-validation, splits, thresholds, prediction intervals and several targets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import widemargin
from widemargin.study import preparing
from widemargin.study.conformal import compute_half_width
from widemargin.study.measures import estimates_on
from widemargin.study.multitarget import build_output_paths

FIXTURES = Path(__file__).parent / "fixtures"
FIXED = {"C": 3.0, "gamma": 0.3}
"""Settings that skip the search, in tests of what does not depend on it."""


def build_frame(values, **columns):
    return pd.DataFrame(values).add_prefix("x").assign(**columns)


def build_rare_class(row_count, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 2))
    return build_frame(values, label=1 * (rng.logistic(size=row_count) < 1.6 * values[:, 0] - 3.4))


def build_regression(row_count, seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-2, 2, size=(row_count, 2))
    return build_frame(values, target=100 + 10 * values.sum(axis=1) + rng.standard_t(4, row_count))


def test_small_data_is_scored_on_every_row_and_refitted(study):
    summary = study.summary
    assert (summary["train_rows"], summary["test_rows"], summary["rows"]) == (150, 150, 150)
    assert summary["split"]["method"] == "nested_cross_validation"
    assert study.search.best_estimator_[-1].shape_fit_[0] == 150


def test_outer_folds_learn_preprocessing_without_their_test_rows(patients, monkeypatch):
    sizes, learn = set(), preparing.learn_preprocessing
    monkeypatch.setattr(preparing, "learn_preprocessing", lambda raw, levels: sizes.add(len(raw)) or learn(raw, levels))
    widemargin.train(patients(), **FIXED)
    assert sizes == {96, 120, 150}


def test_nested_score_on_noise_is_at_chance():
    rng = np.random.default_rng(0)
    summary = widemargin.train(build_frame(rng.normal(size=(80, 40)), label=np.arange(80) % 2)).summary
    assert summary["intervals"]["accuracy"][0] < 0.5


def test_nested_intervals_include_the_instability_of_the_fit():
    frame = build_frame(np.random.default_rng(0).normal(size=(60, 3)), label=np.arange(60) % 2)
    findings = widemargin.train(frame, **FIXED).findings
    pooled = estimates_on("classification", 2, findings.y, findings.answers, np.arange(60), 0)["specificity"]
    reported = findings.scores["specificity"]
    assert reported.low < pooled.low < reported.value == pooled.value < pooled.high < reported.high
    assert findings.by_class[0].sensitivity == pytest.approx(reported)


def test_holdout_saves_the_model_that_was_tested(patients):
    study = widemargin.train(patients(), holdout=True, **FIXED)
    assert (study.summary["train_rows"], study.summary["test_rows"]) == (120, 30)
    assert np.isin(study.findings.answers.scores.round(9), study.decision_function(patients()).round(9)).all()


def test_repeated_subjects_do_not_leak_unless_overruled():
    rng, subject = np.random.default_rng(0), np.arange(40).repeat(5)
    values = rng.normal(size=(40, 5))[subject] + 0.1 * rng.normal(size=(200, 5))
    frame = build_frame(values, origin=subject, label=subject % 2)
    study = widemargin.train(frame, **FIXED)
    summary = study.summary
    assert summary["test"]["accuracy"] < 0.7 < 0.9 < summary["split"]["random_split"]["accuracy"]
    assert (summary["split"]["group"], list(summary["ignored"])) == ("origin", ["origin"])
    assert "A random split" in study.report()
    grouped, ungrouped = (
        study.evaluate(rows)["intervals"]["accuracy"] for rows in (frame, frame.drop(columns="origin"))
    )
    assert grouped[0] < ungrouped[0]
    overruled = widemargin.train(frame, group="none", holdout=True, **FIXED).summary
    assert overruled["test"]["accuracy"] > 0.9
    assert overruled["split"]["group"] is overruled["split"]["time"] is None


def test_random_walks_do_not_leak_unless_overruled():
    walks = np.random.default_rng(0).normal(size=(300, 6)).cumsum(axis=0)
    frame = build_frame(walks[:, :5], target=walks[:, 5], date=pd.date_range("2020-01-01", periods=300))
    summary = widemargin.train(frame, **FIXED).summary
    assert summary["test"]["r2"] < 0.3 < 0.8 < summary["split"]["random_split"]["r2"]
    assert (summary["split"]["time"], summary["train_rows"], summary["test_rows"]) == ("date", 300, 60)
    assert widemargin.train(frame, time="none", holdout=True, **FIXED).summary["test"]["r2"] > 0.8


def test_rare_class_is_found_with_calibrated_probabilities():
    frame, new = build_rare_class(400, 0), build_rare_class(3000, 1).clip(-3, 3)
    study = widemargin.train(frame, kernel="linear")
    summary = study.summary
    assert summary["metric"] == "balanced_accuracy"
    assert summary["threshold"] == pytest.approx(frame.label.mean())
    assert summary["test"]["sensitivity"] > 0.65 > 0.35 > summary["default_threshold"]["sensitivity"]
    assert study.predict_proba(new)[:, 1].mean() == pytest.approx(new.label.mean(), abs=0.025)
    assert "specificity from" in study.report()


@pytest.mark.parametrize("metric", ["accuracy", "f1", "auc", "average_precision"])
def test_metric_sets_the_scoring_and_threshold(metric):
    frame, new = build_rare_class(400, 0), build_rare_class(300, 1).clip(-3, 3)
    study = widemargin.train(frame, test=new, metric=metric, **FIXED)
    assert (study.summary["threshold"] == 0.5) == (metric == "accuracy")
    assert (study.search.scoring == "roc_auc") == (metric == "auc")
    if metric == "f1":
        assert study.summary["test"]["f1"] == pytest.approx(f1_score(new.label, study.predict(new)))
        assert "For F1" in study.report()


@pytest.mark.parametrize(
    ("target", "metric"), [("size", "auc"), ("ward", "f1"), ("diagnosis", "mae"), ("ward", "best")]
)
def test_metric_that_does_not_apply_is_refused(patients, target, metric):
    with pytest.raises(ValueError, match="metric"):
        widemargin.train(patients(), target, metric=metric)


def test_equally_common_classes_are_not_rare():
    frame = build_frame(np.random.default_rng(0).normal(size=(90, 2)), label=np.arange(90) % 6)
    assert widemargin.train(frame, holdout=True, **FIXED).summary["metric"] == "accuracy"


@pytest.mark.parametrize(
    "options", [{}, {"holdout": True}, {"time": "day"}, {"group": "day"}, {"multi_class": "ovr"}], ids=str
)
def test_classes_too_small_to_evaluate_are_trained_on(options):
    values = np.random.default_rng(0).normal(size=(100, 2))
    frame = build_frame(values, label=np.where(values[:, 0] > 0, "a", "b"), day=np.arange(100) // 2)
    frame.loc[[0, 98, 99], ["label", "x1"]] = [["c", -6.0], ["d", 6.0], ["d", 6.1]]
    with pytest.warns(UserWarning, match=r"class 'c' has only 1.*omit it \(3 rows\)"):
        study = widemargin.train(frame, **options, **FIXED)
    assert study.summary["test"]["accuracy"] > 0.8
    assert set(study.findings.y) == {0, 1}
    assert list(study.classes_) == list("abcd")


@pytest.mark.parametrize("positive_count", [1, 2, 3, 4])
def test_very_few_positives_do_not_stop_training(positive_count, recwarn):
    frame = build_frame(np.random.default_rng(0).normal(size=(40, 2)), label=np.arange(40) < positive_count)
    study = widemargin.train(frame, **FIXED)
    assert ("sensitivity" in study.summary["test"]) == (positive_count >= 3) == (len(recwarn) == 0)
    assert study.summary["test_rows"] == 40 - positive_count * (positive_count < 3)


def test_conformal_half_width_is_the_finite_sample_quantile():
    assert compute_half_width(-np.arange(1.0, 100)) == 95
    assert compute_half_width(np.arange(1.0, 11)) == 10


def test_prediction_intervals_cover_new_rows(run):
    study, new = (
        widemargin.train(build_regression(300, 0), kernel="linear", C=1, output="m.wm"),
        build_regression(2000, 1),
    )
    bounds = widemargin.load("m.wm").predict_interval(new)
    coverage = ((bounds[:, 0] <= new.target) & (new.target <= bounds[:, 1])).mean()
    assert 0.92 < coverage < 0.98
    assert 0.92 < study.summary["prediction_interval"]["coverage"] < 0.98
    assert study.evaluate(new)["prediction_interval"]["coverage"] == coverage
    assert "Its coverage of the test rows" in study.findings.evaluation_lines[-1]
    new.to_csv("new.csv", index=False)
    assert run("predict", "m.wm", "new.csv", "-o", "out.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")[["lower", "upper"]], bounds)


def test_stored_prediction_interval_loads():
    expected = json.loads((FIXTURES / "version-3-interval.json").read_text())
    bounds = widemargin.load(FIXTURES / "version-3-interval.wm").predict_interval(expected["rows"])
    np.testing.assert_allclose(bounds, expected["bounds"], rtol=1e-9)


def test_older_and_compressed_models_have_no_prediction_interval():
    frame = build_regression(100, 0)
    compressed = widemargin.compress(widemargin.train(frame, holdout=True, **FIXED), frame, 10)
    for study in (compressed, widemargin.load(FIXTURES / "version-1-regression.wm")):
        with pytest.raises(ValueError, match="Prediction intervals need"):
            study.predict_interval(frame)


def write_arff(labels):
    values = np.random.default_rng(0).normal(size=(60, 2))
    header = ["@relation r", "@attribute u real", "@attribute v real", *(f"@attribute {n} {{0,1}}" for n in labels)]
    rows = [f"{u},{v},{int(u > v)},{int(u > -v)}" for u, v in values]
    Path("data.arff").write_text("\n".join([*header, "@data", *rows]))


def test_multilabel_arff_needs_a_target(run):
    write_arff(["happy", "calm"])
    status, _, error = run("train", "data.arff")
    assert status
    assert "multilabel" in error
    assert "--target" in error
    with pytest.warns(UserWarning, match="'happy' are features"):
        widemargin.train("data.arff", "calm", holdout=True, **FIXED)
    write_arff(["happy", "Class"])
    assert widemargin.train("data.arff", holdout=True, **FIXED).summary["features"] == ["u", "v", "happy"]


def test_several_targets_get_one_model_each(run):
    write_arff(["happy", "calm"])
    summaries = json.loads(run("train", "data.arff", "--target", "happy,calm", "--json", "--C=3", "--holdout")[1])
    for name, summary in summaries["targets"].items():
        assert (summary["features"], summary["report"]) == (["u", "v"], f"data.{name}.report.html")
        assert widemargin.load(f"data.{name}.wm").summary["target"] == name
    studies = widemargin.train("data.arff", [3, "calm"], holdout=True, **FIXED)
    assert studies["happy"].summary["ignored"] == {"calm": "another target"}


def test_target_names_give_distinct_paths_in_the_same_directory():
    assert build_output_paths("out/m.wm", ["../a", "_A"]) == [Path("out/m.1-_a.wm"), Path("out/m.2-_A.wm")]
