"""Messages name a keyword in Python and a flag on the command line."""

import pytest

import widemargin
from widemargin.study.keywords import format_for_caller, keep_flags, replace_keywords


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("--class-weight must be finite.", "class_weight must be finite."),
        ("Name it with --target.", "Name it with `target=`."),
        ("It's a quantity: use --task regression.", "It's a quantity: use task='regression'."),
        ("Use --missing 'a=0' or --drop \"it's\".", "Use missing={'a': '0'} or drop=\"it's\"."),
        ("--degree needs --kernel poly or sigmoid.", "degree needs kernel='poly' or 'sigmoid'."),
        ("dates (--time splits by them), or --no-header", "dates (`time=` splits by them), or header=False"),
        ("The table's column 'x --drop y' and a--b -- c", "The table's column 'x --drop y' and a--b -- c"),
    ],
)
def test_flags_become_keywords(message, expected):
    assert format_for_caller(message) == expected
    with keep_flags():
        assert format_for_caller(message) == message


def test_keywords_become_flags():
    options = {"class_weight": None, "nu": 0.9, "data": "a nu=1 b.csv"}
    message = "a nu=1 b.csv, 'class_weight': lower nu, or set class_weight='balanced'."
    assert (
        replace_keywords(message, options) == "a nu=1 b.csv, 'class_weight': lower nu, or set --class-weight balanced."
    )


def test_error_keeps_file_and_column_names(run, patients):
    patients(20).to_csv("my --test file.csv", index=False)
    with pytest.raises(ValueError, match=r"^group: my --test file\.csv has no column 'a --drop b'"):
        widemargin.train("my --test file.csv", "diagnosis", group="a --drop b")
    assert run("train", "my --test file.csv", "--group", "x")[2].startswith("error: --group: my --test file.csv")


def test_study_methods_name_keywords(study, patients):
    for method in (study.predict, study.evaluate, study.raw_rows):
        with pytest.raises(ValueError, match=r"^delimiter must be one character"):
            method(patients(5), delimiter="ab")
