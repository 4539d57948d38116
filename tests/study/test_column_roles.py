"""Detected and declared roles, and missing-value codes."""

import json

import numpy as np
import pandas as pd
import pytest

import widemargin
from widemargin.study.dataset import dataset_of
from widemargin.study.encoding import raw_rows
from widemargin.study.options import Journal, Options
from widemargin.tables.reading import read_table
from widemargin.tables.table import Reading

ROW_COUNT = 400
RNG = np.random.default_rng(0)
NORMAL, UNIFORM = RNG.normal(size=ROW_COUNT), RNG.random(ROW_COUNT)
WORDS = ["".join(RNG.choice(list("abcdefghijklmnop"), 6)) for _ in range(300)]
CHARACTERS = [chr(0x4E00 + index) for index in range(300)]


def make_phrases(word_count, words=WORDS, separator=" ", distinct_count=ROW_COUNT):
    rng = np.random.default_rng(word_count)
    return pd.Series(
        np.resize([separator.join(rng.choice(words, word_count)) for _ in range(distinct_count)], ROW_COUNT)
    )


def build_dataset(columns, journal=None, **options):
    frame = pd.DataFrame({"x": NORMAL, "label": np.arange(ROW_COUNT) % 2} | columns)
    return dataset_of(read_table(frame, Reading()), Options("label", **options), journal or Journal())


def insert_codes(values, *codes, step=10):
    values = np.array(values, float)
    for offset, code in enumerate(codes):
        values[offset::step] = code
    return values


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("a", make_phrases(4), "text"),
        ("a", make_phrases(8).str.title(), "text"),
        ("a", make_phrases(8, distinct_count=130), "text"),
        ("a", make_phrases(8).where(UNIFORM < 0.3, "no comment"), "text"),
        ("a", make_phrases(10, CHARACTERS, ""), "text"),
        ("title", make_phrases(3).str.title(), "text"),
        ("a", make_phrases(5, distinct_count=8), "categories"),
        ("a", make_phrases(4).str.title(), None),
        ("a", make_phrases(3, CHARACTERS, ""), None),
        ("full name", make_phrases(4), None),
        ("a", make_phrases(5, separator="-"), None),
        ("a", "https://example.org/" + make_phrases(5, separator="/"), None),
        ("a", [f"STON/O2. {3101000 + index}" for index in range(ROW_COUNT)], None),
        ("treatment_id", np.arange(ROW_COUNT) % 2 + 1, "categories"),
        ("ArmID", np.arange(ROW_COUNT) % 5, "categories"),
        ("patient_id", np.arange(ROW_COUNT) % 8, None),
        ("visit_id", np.arange(ROW_COUNT) % 100, None),
    ],
)
def test_detected_role(name, values, expected):
    assert build_dataset({name: values}).feature_kinds.get(name) == expected


@pytest.mark.parametrize(
    ("option", "name", "values", "expected"),
    [
        ("categorical", "a", np.arange(ROW_COUNT) % 40, "categories"),
        ("categorical", "a", make_phrases(8), "categories"),
        ("categorical", "store_id", np.arange(ROW_COUNT) % 40, "categories"),
        ("text", "a", make_phrases(3, separator="|"), "text"),
        ("text", "a", np.arange(ROW_COUNT) % 7, "text"),
        ("keep", "a", np.arange(ROW_COUNT), "numbers"),
        ("keep", "sample_id", UNIFORM, "numbers"),
        ("keep", "name", make_phrases(2), "text"),
        ("keep", "a", make_phrases(1), "categories"),
        ("keep", "a", np.ones(ROW_COUNT), "numbers"),
    ],
)
def test_declared_role(option, name, values, expected):
    data = build_dataset({name: values}, **{option: name})
    assert (data.feature_kinds[name], data.ignored, data.ids) == (expected, {}, [])


def test_kept_dates_are_days_in_the_training_order():
    dates = pd.date_range("2024-01-01", periods=ROW_COUNT).strftime("%d/%m/%Y")
    data = build_dataset({"day": dates}, keep=["day"])
    np.testing.assert_array_equal(np.diff(data.raw[:, 1]), 1)
    ambiguous = read_table({"x": [0.0], "day": ["01/02/2024"]}, Reading())
    assert raw_rows(ambiguous, data.inputs)[0, 1] == data.raw[31, 1]
    with pytest.raises(ValueError, match="'soon' is not a date"):
        raw_rows(read_table({"x": [0.0], "day": ["soon"]}, Reading()), data.inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "x", "categorical": "x"}, "both"),
        ({"keep": "x", "drop": "x"}, "both"),
        ({"categorical": "label"}, "is the target"),
        ({"keep": "blank"}, "empty in every row"),
        ({"text": "absent"}, "has no column"),
        ({"missing": "-999"}, "must be 'none'"),
    ],
)
def test_invalid_role_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        build_dataset({"blank": np.nan}, **options)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (15 + 10 * NORMAL, [-200]),
        (2000 * UNIFORM, [-200]),
        (np.exp(2 * NORMAL + 8), [-999]),
        (5000 * UNIFORM, [9999]),
        (NORMAL, [-999, 9999]),
        (np.ceil(5 * UNIFORM), [97, 98, 99]),
        (np.ceil(5 * UNIFORM), [-9, -8]),
        (UNIFORM.round(), [-999]),
        (NORMAL, [-12345]),
        (NORMAL, [1e20]),
        (20 + NORMAL, [999.9]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, str])
def test_codes_are_missing_and_logged(values, codes, dtype):
    journal, values = Journal(), insert_codes(values, *codes)
    data = build_dataset({"a": values.astype(dtype)}, journal)
    np.testing.assert_array_equal(np.isnan(data.raw[:, 1]), np.isin(values, codes))
    assert all(any(f"In 'a', {code:g} (40 rows)" in note for note in journal.notes) for code in codes)


@pytest.mark.parametrize(
    "values",
    [
        insert_codes(1e6 + NORMAL, 0, step=2),
        np.minimum(1200 * UNIFORM, 999).round(),
        np.minimum(np.exp(2 * NORMAL + 6), 9999).round(),
        np.maximum(100 * NORMAL, -200).round(),
        np.tile((1 / UNIFORM[:100] ** 2).round(), 4),
        np.resize([-1, 0, 1], ROW_COUNT),
        np.resize([0, 1, 10, 100, 1000], ROW_COUNT),
        np.resize([9, 19, 49, 99], ROW_COUNT),
        np.resize([0, 999], ROW_COUNT),
        insert_codes(NORMAL, 9999, step=ROW_COUNT),
    ],
    ids=["zeros", "cap", "capped tail", "floor", "pareto", "signs", "doses", "prices", "two values", "one outlier"],
)
def test_legitimate_values_are_not_codes(values):
    assert not np.isnan(build_dataset({"a": values}).raw).any()


def test_code_of_another_column_needs_no_repeat():
    data = build_dataset({"a": insert_codes(UNIFORM, -999), "b": insert_codes(UNIFORM, -999, step=ROW_COUNT)})
    assert np.isnan(data.raw).sum(axis=0).tolist() == [0, 40, 1]


@pytest.mark.parametrize(("values", "task"), [(UNIFORM, "regression"), (UNIFORM.round(), "classification")])
def test_rows_with_a_code_in_the_target_are_dropped(values, task):
    data = build_dataset({"label": insert_codes(values, -200)})
    assert (data.task, len(data.y)) == (task, 360)


@pytest.mark.parametrize(
    ("missing", "expected"), [("none", [0, 0]), ({"a": "none"}, [0, 40]), ({"a": []}, [0, 40]), ({"a": 0.5}, [40, 40])]
)
def test_missing_option_overrules_detection(missing, expected):
    values = insert_codes(UNIFORM, -999, 0.5)
    assert np.isnan(build_dataset({"a": values, "b": values}, missing=missing).raw[:, 1:]).sum(0).tolist() == expected


def test_missing_option_matches_float32_parquet(tmp_path):
    values = insert_codes(UNIFORM, 0.3).astype(np.float32)
    pd.DataFrame({"a": values, "target": np.roll(values, 1)}).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", Reading())
    data = dataset_of(table, Options(missing={"a": 0.3, "target": "0.3"}), Journal())
    assert (len(data.y), np.isnan(data.raw).sum()) == (360, 40)


@pytest.mark.filterwarnings("ignore:Column .days. all but gives")
def test_informative_code_gets_an_indicator_and_applies_to_new_rows():
    frame = pd.DataFrame({"days": insert_codes(30 * UNIFORM, 999, step=2), "x": NORMAL})
    study = widemargin.train(frame.assign(label=frame.days == 999), kernel="linear")
    assert study.predict({"days": [999, 14], "x": [0, 0]}).tolist() == [True, False]
    assert (study.summary["split"]["group"], study.summary["split"]["time"]) == (None, None)


def test_command_line_options(run):
    columns = {"region": np.arange(ROW_COUNT) % 8, "tags": make_phrases(2, separator="|"), "row": np.arange(ROW_COUNT)}
    pd.DataFrame(columns | {"a": insert_codes(UNIFORM, -999), "label": NORMAL > 0})[:100].to_csv("a.csv", index=False)
    options = ["--categorical", "region", "--text", "2", "--keep", "row,a", "--missing", "none", "--kernel", "linear"]
    status, output, errors = run("train", "a.csv", "--json", *options)
    assert (status, json.loads(output)["features"]) == (0, ["region", "tags", "row", "a"])
    assert "Categories (1): 'region'" in errors
    assert "Text (1): 'tags'" in errors
    assert "taken as missing" not in errors


def test_fractional_column_with_an_ambiguous_id_name_is_a_feature():
    frame = pd.DataFrame({"BID": NORMAL, "PID": 1000 + 7 * np.arange(ROW_COUNT), "x": UNIFORM, "label": NORMAL > 0})
    data = dataset_of(read_table(frame, Reading()), Options(), Journal())
    assert (data.inputs.names, data.ids) == (["BID", "x"], ["PID"])
