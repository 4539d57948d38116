"""The command under "To repeat this" runs, and gives the same study."""

import html
import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import widemargin
from widemargin.cli.arguments import parser
from widemargin.study.command import format_command
from widemargin.study.examples import example
from widemargin.study.options import Options, reading_of
from widemargin.tables.table import Reading

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the commands are parsed as a POSIX shell would")


def extract_command(report):
    return html.unescape(re.search(r"<pre><code>(.*?)</code>", report, re.DOTALL)[1])


def test_command_with_special_characters_repeats_the_study(run, patients):
    columns = {"diagnosis": 'it\'s "the" 诊断', "cost": "-cost $HOME", "ward": "ward <b>; 2"}
    frame = patients().rename(columns=columns).replace({"malignant": "-1 `x`"})
    frame.to_csv("-my 'data' file.csv", index=False)
    study = widemargin.train(
        Path("-my 'data' file.csv"),
        columns["diagnosis"],
        drop=[columns["cost"]],
        missing={columns["ward"]: ["none", "n/a"]},
        positive="-1 `x`",
        class_weight={"-1 `x`": 2, "benign": 1},
        C=np.float64(1 / 3),
        gamma=0.1,
        seed=3,
    )
    command = extract_command(study.report())
    status, output, _ = run(*shlex.split(command)[1:], "--json")
    assert status == 0
    summary = json.loads(output)
    for key in ("test", "params", "ignored", "positive", "seed", "sha256"):
        assert summary[key] == study.summary[key]


def test_data_frame_gives_a_python_call_that_repeats_the_study(patients):
    data, test_data = patients(), patients(40, seed=1).drop(columns="patient_id")
    study = widemargin.train(data, "diagnosis", test=test_data, drop=["ward"], C=np.int64(2), gamma=1)
    namespace = {"widemargin": widemargin, "data": data, "test_data": test_data}
    assert eval(extract_command(study.report()), namespace).summary == study.summary


@pytest.mark.parametrize(
    ("options", "reading", "expected"),
    [
        ({"drop": ["Y2", 3]}, {}, "--drop Y2 --drop 3 --seed 0"),
        ({"test": Path("new rows.csv")}, {}, "--test 'new rows.csv' --seed 0"),
        ({"positive": True, "approximate": True}, {}, "--positive True --approximate --seed 0"),
        ({"positive": False, "approximate": False}, {}, "--positive False --seed 0"),
        ({"positive": 0, "approximate": 1}, {}, "--positive 0 --approximate 1 --seed 0"),
        ({"kernel": "poly", "coef0": -1e-5}, {}, "--kernel poly --coef0=-1e-05 --seed 0"),
        ({}, {"header": False, "decimal": "comma", "sheet": 2}, "--seed 0 --sheet 2 --no-header --decimal comma"),
    ],
)
def test_options_take_their_command_line_form(options, reading, expected):
    command = format_command("data.csv", Options(**options), reading_of(**reading), [])
    assert command == f"widemargin train data.csv {expected}"
    parser().parse_args(shlex.split(command)[1:])


@pytest.mark.parametrize("options", [{"class_weight": {"a,b": 2}}, {"missing": {"a=b": 0}}, {"target": 2}])
def test_value_without_a_command_line_form_gives_a_python_call(options):
    assert format_command("data.csv", Options(**options), Reading(), ["2", "1"]).startswith("widemargin.train('data")


def test_example_is_named():
    command = format_command(example("wine")[0], Options(), Reading(), [])
    assert command == "widemargin train --example wine --seed 0"


def test_new_option_fields_are_included():
    @dataclass(frozen=True)
    class ExtendedOptions(Options):
        extra_columns: tuple[str, ...] = ()
        extra_switch: bool = False

    command = format_command("data.csv", ExtendedOptions(extra_columns=("a", "b c"), extra_switch=True), Reading(), [])
    assert command.endswith("--extra-columns a --extra-columns 'b c' --extra-switch")
