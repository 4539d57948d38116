"""Roles, targets, splits and preprocessing: everything that is settled before a model is fitted."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from widemargin.estimators import inputs
from widemargin.study.dataset import dataset_of
from widemargin.study.dependence import find_dependence
from widemargin.study.leaks import warn_of_giveaways
from widemargin.study.options import Journal, Options
from widemargin.study.preparing import learn_preprocessing
from widemargin.study.splitting import Splitter
from widemargin.tables.reading import read_table
from widemargin.tables.table import Reading


def decide(source, journal=None, **options):
    return dataset_of(read_table(source, Reading()), Options(**options), journal or Journal())


def sides(data, journal=None, seed=0):
    journal = journal or Journal()
    split = Splitter(data, *find_dependence(data, Options(), journal), seed, journal).split_holdout()
    return [(split.train, split.test), *((split.train[a], split.train[b]) for a, b in split.folds)]


def test_roles(patients):
    rng = np.random.default_rng(1)
    frame = patients().assign(
        Name=[f"Person {i}" for i in range(150)],
        counter=np.arange(150),
        salary=rng.permutation(10**6)[:150],
        acid=rng.random(150),
        children=rng.choice(["0", "1", "2", "3+"], 150),
        seen=pd.date_range("2024-01-01", periods=150),
        same=7,
        blank=np.nan,
    )
    data = decide(frame, target="diagnosis")
    assert data.inputs.names == ["size", "cost", "ward", "salary", "acid", "children"]
    assert data.inputs.levels.tolist() == [0, 0, 3, 0, 0, 4]
    reasons = {name: reason.split()[0] for name, reason in data.ignored.items()}
    assert reasons == {
        "patient_id": "an",
        "Name": "text",
        "counter": "an",
        "seen": "dates",
        "same": "the",
        "blank": "empty",
    }


def test_no_header_with_ids_that_repeat(tmp_path):
    rng = np.random.default_rng(0)
    ids = 1_000_000 + np.r_[rng.permutation(10**5)[:90], np.zeros(10, int)]
    ids[90:] = ids[:10]
    rows = [f"{i},{rng.integers(1, 999)},{rng.choice(['1', '5', '9', '?'])},{rng.choice([2, 2, 4])}\n" for i in ids]
    (tmp_path / "cells.data").write_text("".join(rows))
    journal = Journal()
    data = decide(tmp_path / "cells.data", target=4)
    assert (data.inputs.names, data.inputs.levels.tolist(), data.classes) == (
        ["column 2", "column 3"],
        [0, 0],
        ("2", "4"),
    )
    for known, held in sides(data, journal):
        assert not set(ids[known]) & set(ids[held])
    assert "Ids repeat" in journal.warnings[0]


def test_an_unclear_target_lists_candidates(patients):
    with pytest.raises(ValueError, match=r"--target.*'state' \(2 values\), 'ward' \(3 values\)"):
        decide(patients().rename(columns={"diagnosis": "state"}))
    with pytest.raises(ValueError, match="Did you mean 'diagnosis'"):
        decide(patients(), target="diagnosys")


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([1, 2, 3], "classification"),
        (range(26), "classification"),
        ([0.5, 1, 2], "regression"),
        (range(20, 70), "regression"),
    ],
)
def test_the_task_follows_the_target(patients, values, task):
    assert decide(patients().assign(diagnosis=np.resize(list(values), 150))).task == task


@pytest.mark.parametrize(
    ("labels", "wanted", "positive"),
    [
        ("a a b", None, "b"),
        ("b b a", None, "a"),
        ("yes yes no", None, "yes"),
        ("+1 +1 -1", None, "1"),
        ("a a b", "a", "a"),
    ],
)
def test_the_positive_class(patients, labels, wanted, positive):
    assert decide(patients().assign(diagnosis=labels.split() * 50), positive=wanted).classes[1] == positive


def test_case_tells_short_codes_apart(patients):
    assert decide(patients().assign(ward=["AA", "Aa", "aa"] * 50)).inputs.columns[2].categories == ("AA", "Aa", "aa")


def test_zeros_that_mean_missing(patients):
    frame, journal = patients(), Journal()
    frame.loc[:4, "size"] = 0
    assert not np.isnan(decide(frame, journal).raw).any()
    assert any("--missing 'size=0'" in note for note in journal.notes)
    assert np.isnan(decide(frame, missing={"size": 0}).raw).sum() == 5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["diagnosis", "size"])
def test_repeated_rows_stay_on_one_side(patients, seed, target):
    frame = patients(80).drop(columns="patient_id").sample(200, replace=True, random_state=seed)
    for known, held in sides(decide(frame, target=target), seed=seed):
        assert len(held) > 20
        assert not set(frame.index[known]) & set(frame.index[held])


def test_groups_stay_whole_and_classes_even(patients):
    frame = patients(300).assign(site=np.arange(300) // 6)
    parts = sides(decide(frame, target="diagnosis", group="site"))
    assert all(not set(frame.site[known]) & set(frame.site[held]) for known, held in parts)
    frame = frame.sort_values("diagnosis", ignore_index=True)
    for _, held in sides(decide(frame, target="diagnosis")):
        assert (frame.diagnosis[held] == "benign").mean() == pytest.approx(
            (frame.diagnosis == "benign").mean(), abs=0.03
        )


def test_time_never_runs_backward(patients):
    frame = patients().assign(day=np.random.default_rng(0).integers(0, 40, 150))
    parts = sides(decide(frame, target="diagnosis", time="day"))
    assert len(parts) == 6
    assert all(frame.day[known].max() < frame.day[held].min() for known, held in parts)


def test_a_class_of_one_row_names_its_line(patients):
    frame = patients()
    frame.loc[9, "diagnosis"] = "bening"
    journal = Journal()
    assert all(9 in train for train, _ in sides(decide(frame), journal))
    assert "row 10: class 'bening' has only 1" in journal.warnings[0]


@pytest.mark.parametrize("target", ["diagnosis", "size"])
def test_a_column_that_gives_the_target_away(patients, target):
    frame, rng = patients(), np.random.default_rng(0)
    truth = frame["size"] if target == "size" else 20.0 * (frame.diagnosis == "benign")
    for table, count in ((frame, 0), (frame.assign(later=truth + rng.normal(size=150)), 1)):
        warn_of_giveaways(decide(table, target=target), np.arange(150), journal := Journal())
        assert len(journal.warnings) == count
    assert "'later'" in journal.warnings[0]


def test_a_table_too_large_once_encoded_is_refused(patients, monkeypatch):
    monkeypatch.setattr(inputs, "memory_bytes", lambda: 20_000)
    with pytest.raises(ValueError, match="Once encoded"):
        decide(patients())


@pytest.mark.parametrize("levels", [3, 400])
def test_preprocessing_matches_scikit_learn(levels):
    rng = np.random.default_rng(0)
    raw = np.column_stack([rng.normal(5, 3, 900), rng.permutation(900) % levels])
    raw[rng.random(raw.shape) < 0.01] = np.nan
    raw[:levels, 1] = np.arange(levels)
    raw[-3:, 1] = [-1, np.nan, 0]
    raw[levels, 1] = np.nan
    twin = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [0]),
        (OneHotEncoder(handle_unknown="ignore"), [1]),
        sparse_threshold=0,
    )
    features = learn_preprocessing(raw[:800], np.array([0, levels])).features(raw[800:])
    assert sp.issparse(features) == (levels == 400)
    np.testing.assert_allclose(sp.csr_array(features).toarray(), twin.fit(raw[:800]).transform(raw[800:]), atol=1e-12)
