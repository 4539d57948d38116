"""What the report says, lists and plots."""

import html
import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

import widemargin
from widemargin.plots import diagnostics
from widemargin.plots.number_format import format_to_resolution
from widemargin.report.findings import Estimate
from widemargin.report.wording import verdict

FIXED_PARAMS = {"C": 1, "gamma": 0.2}


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", markup, flags=re.DOTALL)).split())


def get_section(report, title):
    return next(section for section in report.split("<h2>") if section.startswith(title))


def parse_rows(section):
    rows = re.findall(r"<tr>(.*?)</tr>", section, re.DOTALL)[1:]
    return [[extract_text(cell) for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.DOTALL)] for row in rows]


def parse_row_number(row):
    return int(row[0].split()[1])


def make_classes(class_count, rows_per_class, seed):
    y = np.arange(class_count * rows_per_class) % class_count
    centers = np.random.default_rng(0).normal(size=(class_count, 4))
    X = centers[y] + np.random.default_rng(seed).normal(size=(len(y), 4))
    return pd.DataFrame(X, columns=list("abcd")).assign(label=[f"class {index:02}" for index in y])


def test_binary_mistakes_are_counted_and_listed_by_confidence():
    test_data = make_classes(2, 300, seed=2)
    study = widemargin.train(make_classes(2, 40, seed=1), test=test_data, positive="class 01", **FIXED_PARAMS)
    report, probabilities = study.report(), study.predict_proba(test_data)[:, 1]
    is_wrong, is_positive = study.predict(test_data) != test_data.label, test_data.label == "class 01"
    for title, mask, sign in (("Missed cases", is_positive, 1), ("False alarms", ~is_positive, -1)):
        expected = sorted(np.flatnonzero(is_wrong & mask), key=lambda index: sign * probabilities[index])
        section = get_section(report, f"{title} ({len(expected)})")
        assert len(expected) > 25
        assert "the 25 most confident" in section
        assert [parse_row_number(row) - 1 for row in parse_rows(section)] == expected[:25]


def test_binary_report_names_the_positive_class_and_has_one_sensitivity(study):
    report = study.report()
    assert "The positive class is malignant." in report.split("<h2>")[0]
    assert len(re.findall(r"<th[^>]*>Sensitivity", report)) == 1


def test_every_class_has_a_named_auc_or_is_reported_absent():
    test_data = make_classes(35, 4, seed=2).query("label != 'class 07'")
    study = widemargin.train(make_classes(35, 10, seed=1), test=test_data, **FIXED_PARAMS)
    report, probabilities = study.report(), study.predict_proba(test_data)
    text = extract_text(get_section(report, "Curves"))
    actual = {label: float(auc) for label, auc in re.findall(r"(class \d+) AUC ([\d.]+)", text)}
    expected = {
        label: roc_auc_score(test_data.label == label, probabilities[:, index])
        for index, label in enumerate(study.classes_)
        if label != "class 07"
    }
    assert actual == pytest.approx(expected, abs=6e-4)
    assert list(actual.values()) == sorted(actual.values())
    assert "no curve: class 07." in text

    predictions = study.predict(test_data)
    is_wrong = (predictions != test_data.label).to_numpy()
    rows = parse_rows(get_section(report, f"Misclassified rows ({is_wrong.sum()})"))
    confidences = np.sort(probabilities.max(axis=1)[is_wrong])[::-1]
    assert [float(row[-1]) for row in rows] == pytest.approx(confidences[:25], abs=6e-4)
    pair_counts = test_data.assign(predicted=predictions)[is_wrong].value_counts(["label", "predicted"])
    rows = parse_rows(report.split("Commonest confusions")[1].split("</table>")[0])
    assert [pair_counts[row[0], row[1]] for row in rows] == pair_counts.tolist()[:10]


def test_novelty_report_lists_the_highest_scores_and_no_tuning():
    data, test_data = (make_classes(1, 100, seed).drop(columns="label") for seed in (1, 2))
    test_data.loc[40] += 4
    study = widemargin.train(data, task="novelty", test=test_data)
    report = study.report()
    indices = [parse_row_number(row) - 1 for row in parse_rows(get_section(report, "Most novel rows"))]
    assert indices[0] == 40
    assert indices == np.argsort(-study.decision_function(test_data))[: len(indices)].tolist()
    assert not re.search("baseline|guided|best of|nearest the boundary", extract_text(report))


@pytest.mark.parametrize(
    ("offset", "scale", "spec"), [(1009, 1, ".2f"), (4e9, 1e5, ".0f"), (0, 1e-9, ".4e"), (0, 1e20, ".4e")]
)
def test_regression_errors_are_actual_minus_predicted(offset, scale, spec, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 2))
    cells = [format(value, spec) for value in offset + scale * (X.sum(axis=1) + random.normal(size=100))]
    pd.DataFrame(X, columns=["a", "b"]).assign(target=cells).to_csv(tmp_path / "data.csv", index=False)
    study = widemargin.train(tmp_path / "data.csv", task="regression", **FIXED_PARAMS)
    rows = parse_rows(get_section(study.report(), "Largest errors"))
    assert len(rows) == 10
    for row in rows:
        actual, predicted, error = map(Decimal, row[1:])
        assert row[1] == cells[parse_row_number(row) - 2]
        assert float(actual - predicted) == pytest.approx(float(error), rel=0.011, abs=0)


@pytest.mark.parametrize(
    ("value", "resolution", "expected"),
    [
        (1009.4731, 0.473, "1009.473"),
        (4141.2, -641.2, "4141"),
        (-1e-7, 2.0, "0.00"),
        (1.23456e-9, 1e-10, "1.235e-09"),
        (5.01234e18, 1e16, "5.0123e+18"),
        (12.5, 0.0, "12.5"),
        (0.0, 0.0, "0"),
    ],
)
def test_format_to_resolution(value, resolution, expected):
    assert format_to_resolution(value, resolution, 3) == expected


def test_thinned_residual_plot_keeps_every_outlier():
    predicted, errors = np.random.default_rng(0).normal(size=(2, 50_000))
    outlier_indices = 1 + 997 * np.arange(30)
    errors[outlier_indices] = 10 + 2 * np.arange(30)
    ax = Figure().add_subplot()
    diagnostics.residuals(ax, errors, predicted, outlier_indices[-10:])
    plotted = np.concatenate([collection.get_offsets()[:, 1] for collection in ax.collections])
    assert len(plotted) < 3000
    assert np.isin(errors[outlier_indices], plotted).all()


def test_simplified_curves_keep_their_areas():
    random = np.random.default_rng(0)
    is_positive = random.random(20_000) < 0.2
    scores = random.normal(size=20_000) + is_positive
    for compute_points, compute_area in (
        (diagnostics.compute_roc_points, roc_auc_score),
        (diagnostics.compute_precision_recall_points, average_precision_score),
    ):
        x, y = compute_points(is_positive, scores, 100).T
        assert len(x) < 500
        assert abs(np.trapezoid(y, x)) == pytest.approx(compute_area(is_positive, scores), abs=0.005)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    ("constant_error", "linear_error", "expected"),
    [
        (0.5, 0.5, []),
        (0.5, 0.3, ["not clearly better than the linear"]),
        (0.5, 0.1, ["clearly worse than the linear"]),
        (0.3, 0.3, ["not clearly better than that guess"]),
        (0.3, 0.1, ["not clearly better than that guess", "clearly worse than the linear"]),
        (0.1, 0.1, ["clearly worse than that guess", "clearly worse than the linear"]),
    ],
)
def test_summary_compares_the_interval_with_each_baseline(study, task, constant_error, linear_error, expected):
    error = Estimate(0.3, 0.2, 0.4)
    findings = replace(
        study.findings,
        task=task,
        scores={"accuracy": Estimate(0.7, 0.6, 0.8), "rmse": error, "mae": error},
        baselines={
            name: {"accuracy": 1 - value, "rmse": value}
            for name, value in (("Majority", constant_error), ("Linear", linear_error))
        },
    )
    assert re.findall(r"(?:not )?clearly \w+ than \w+ \w+", " ".join(verdict(findings))) == expected
