"""Detection of repeated subjects and serial dependence, and the tables on which it must find nothing."""

import itertools

import numpy as np
import pandas as pd
import pytest

from widemargin.study.dataset import dataset_of
from widemargin.study.dependence import find_dependence
from widemargin.study.options import Journal, Options
from widemargin.study.splitting import Splitter
from widemargin.tables.reading import read_table
from widemargin.tables.table import Reading

SUBJECT = np.arange(40).repeat(6)
VISIT = np.tile(np.arange(1, 7), 40)
ROW_COUNT = len(SUBJECT)
DATES = pd.date_range("2020-01-01", periods=ROW_COUNT)


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def build_frame(values, **columns):
    return pd.DataFrame(values).add_prefix("x").assign(**columns)


def build_subjects(rng, noise=0.3, **columns):
    values = rng.normal(size=(40, 5))[SUBJECT] + noise * rng.normal(size=(ROW_COUNT, 5))
    return build_frame(values, **{"target": SUBJECT % 2} | columns)


def build_walks(rng, **columns):
    walks = rng.normal(size=(ROW_COUNT, 5)).cumsum(axis=0)
    return build_frame(walks[:, :4], target=walks[:, 4], **columns)


def build_independent(rng, **columns):
    values = rng.normal(size=(ROW_COUNT, 4)) + rng.normal(size=(ROW_COUNT, 1))
    return build_frame(values, target=values[:, 0] + np.sin(2 * values[:, 1]) + 0.3 * values[:, 2], **columns)


def detect(frame, journal=None, **options):
    data = dataset_of(read_table(frame, Reading()), Options(**options), Journal())
    return data, *find_dependence(data, Options(**options), journal or Journal())


def assert_grouped_by_subject(frame, **options):
    _, grouping, ordering = detect(frame, **options)
    assert ordering is None
    np.testing.assert_array_equal(pd.factorize(grouping.codes)[0], pd.factorize(SUBJECT[frame.index])[0])


def assert_independent(frame):
    assert detect(frame)[1:] == (None, None)


@pytest.mark.parametrize("name", ["speaker", "subject#", "PatientNo", "trial_rat_no", "Participant Code", "受试者编号"])
def test_subject_is_found_by_name_alone(name):
    assert_grouped_by_subject(build_subjects(np.random.default_rng(0), noise=100, **{name: SUBJECT}))


@pytest.mark.parametrize(
    "values",
    [
        SUBJECT,
        SUBJECT * 7919 % 10007,
        [f"k{subject}" for subject in SUBJECT],
        [f"rec_R01_S{subject:02}_{visit}" for subject, visit in zip(SUBJECT, VISIT, strict=True)],
        [f"S{subject}T{visit}" for subject, visit in zip(SUBJECT, VISIT, strict=True)],
        [f"take{visit}-{subject}.wav" for subject, visit in zip(SUBJECT, VISIT, strict=True)],
        [f"{subject * 2654435761:x}/{visit}" for subject, visit in zip(SUBJECT, VISIT, strict=True)],
    ],
    ids=["consecutive", "arbitrary", "text", "prefix", "no_separator", "suffix", "hash_prefix"],
)
def test_subject_is_found_from_clusters(rng, values):
    frame = build_subjects(rng, origin=values).sample(frac=1, random_state=0)
    assert_grouped_by_subject(frame)
    assert_grouped_by_subject(frame, drop="origin")


def test_subject_is_found_in_the_leading_digits_of_an_id(rng):
    assert_grouped_by_subject(build_subjects(rng, id=(SUBJECT + 1) * 100 + VISIT))


def test_subject_is_preferred_to_its_sessions_and_attributes(rng):
    session = [f"k{index // 2}" for index in range(ROW_COUNT)]
    hobby = [f"h{subject % 13}" for subject in SUBJECT]
    assert_grouped_by_subject(build_subjects(rng, origin=SUBJECT, session=session, hobby=hobby))


def test_subject_is_found_from_static_attributes(rng):
    static = dict(zip(["height", "weight", "dose"], rng.normal(size=(3, 40))[:, SUBJECT], strict=True))
    assert_grouped_by_subject(build_subjects(rng, noise=100, origin=[f"k{subject}" for subject in SUBJECT], **static))


def test_classes_that_are_the_groups_are_not_split_by_them(rng):
    frame, journal = build_subjects(rng, speaker=SUBJECT, target=[f"c{index // 2}" for index in SUBJECT]), Journal()
    assert detect(frame, journal)[1:] == (None, None)
    assert "these groups only" in journal.warnings[0]


@pytest.mark.parametrize(
    ("name", "count", "shift"), [("city", 30, 5), ("shop", 30, 0.4), ("shop", 12, 0.8), ("subject", 8, 0)]
)
def test_ordinary_category_is_no_group(rng, name, count, shift):
    codes = rng.integers(count, size=ROW_COUNT)
    values = rng.normal(size=(ROW_COUNT, 4)) + shift * rng.normal(size=(count, 4))[codes]
    population, area, effect = rng.normal(size=(3, count))[:, codes]
    names = np.array(list(map("".join, itertools.product("abcdef", repeat=2))))
    frame = build_frame(values, population=population, area=area, target=effect + values[:, 0] + values[:, 1])
    assert_independent(frame.assign(**{name: names[codes]}))


def test_rounded_measurement_and_its_bands_are_no_groups(rng):
    size = rng.uniform(0, 30, ROW_COUNT)
    frame = build_frame(size[:, None] + 0.1 * rng.normal(size=(ROW_COUNT, 2)), size=size.round(), target=size**2)
    assert_independent(frame)
    assert_independent(build_independent(rng, size=size, band=[f"b{value // 2:.0f}" for value in size]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", DATES),
        ("when", DATES.strftime("%d.%m.%Y")),
        ("when", DATES.to_series().mask(np.arange(ROW_COUNT) % 50 == 7).to_numpy()),
        ("sale_date", DATES.strftime("%Y%m%d").astype(int)),
        ("timestamp", 1.6e9 + 60.5 * np.arange(ROW_COUNT)),
        ("year", 1950 + np.arange(ROW_COUNT) // 4),
        ("quarter", pd.period_range("1960Q1", periods=ROW_COUNT, freq="Q").astype(str)),
        ("id", np.arange(ROW_COUNT)),
    ],
)
def test_time_column_is_found_in_shuffled_rows(rng, name, values):
    _, grouping, ordering = detect(build_walks(rng, **{name: values}).sample(frac=1, random_state=0))
    assert (grouping, ordering.column) == (None, name)


def test_months_of_a_date_are_no_groups(rng):
    dates = pd.date_range("2020-01-01", periods=ROW_COUNT, freq="2D")
    _, grouping, ordering = detect(build_walks(rng, when=dates))
    assert (grouping, ordering.column) == (None, "when")


def test_row_order_is_the_time_without_a_time_column(rng):
    assert detect(build_walks(rng))[2].name == "the row order"


def test_time_column_is_found_when_only_the_target_is_dependent(rng):
    frame = build_independent(rng, day=np.arange(ROW_COUNT) * 2).assign(target=build_walks(rng).target)
    assert detect(frame)[2].column == "day"


def test_time_is_composed_from_calendar_columns(rng):
    frame = build_walks(rng, year=DATES.year, month=DATES.month, day=DATES.day).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(detect(frame)[2].times, frame.index)


def test_interleaved_series_are_split_by_time(rng):
    frame = pd.concat([build_walks(rng, date=DATES, ticker=ticker) for ticker in "abcd"]).sort_values("date")
    assert detect(frame)[2].column == "date"


def test_subjects_with_a_common_time_effect_are_split_by_both(rng):
    day, subject = np.arange(60).repeat(10), np.tile(np.arange(10), 60)
    values = rng.normal(size=(60, 4)).cumsum(axis=0)[day] + rng.normal(size=(10, 4))[subject]
    data, grouping, ordering = detect(build_frame(values[:, :3], target=values[:, 3], date=DATES[day], patient=subject))
    split = Splitter(data, grouping, ordering, 0, Journal()).split_holdout()
    for train, test in [(split.train, split.test), *((split.train[a], split.train[b]) for a, b in split.folds)]:
        assert day[train].max() < day[test].min()
        assert not set(subject[train]) & set(subject[test])


def test_class_that_starts_late_is_split_by_blocks_of_time(rng):
    _, grouping, ordering = detect(build_walks(rng, date=DATES).assign(target=np.arange(ROW_COUNT) > 200))
    assert ordering is None
    assert (np.diff(grouping.codes) >= 0).all()


@pytest.mark.parametrize("keys", [[], ["target"], ["x0"], ["x1"], ["kind", "x1"], ["kind", "target"]], ids=str)
@pytest.mark.parametrize("is_binary", [False, True])
def test_sorted_independent_table_has_no_time(rng, keys, is_binary):
    frame = build_independent(rng, kind=rng.choice(["a", "b", "c"], ROW_COUNT), date=rng.permutation(DATES))
    frame = frame.assign(target=frame.target > 0 if is_binary else frame.target).sort_values(keys)
    assert_independent(frame.assign(id=np.arange(ROW_COUNT)))


@pytest.mark.parametrize("is_binary", [False, True])
def test_dates_in_a_table_sorted_by_its_target_are_no_time(rng, is_binary):
    frame = build_independent(rng).sort_values("target")
    assert_independent(frame.assign(target=frame.target > 0 if is_binary else frame.target, date=DATES))


def test_year_with_a_smooth_effect_is_no_time(rng):
    age = rng.integers(25, size=ROW_COUNT)
    mileage = (age + 1) * rng.uniform(5, 15, ROW_COUNT)
    price = np.exp(-0.1 * age - 0.002 * mileage + 0.1 * rng.normal(size=ROW_COUNT))
    assert_independent(pd.DataFrame({"year": 2024 - age, "mileage": mileage, "target": price}).sort_values("year"))


def test_factorial_design_has_no_time_or_group():
    grid = np.array(list(itertools.product(range(12), range(5), range(12))), float)
    assert_independent(build_frame(grid, area=grid[:, 0] ** 2, target=grid[:, 0] * grid[:, 1] + np.sin(grid[:, 2] / 3)))
