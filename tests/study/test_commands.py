import csv
import gzip
import io
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from widemargin.tables import layout


@pytest.fixture
def files(run, study, patients):
    study.save("model.wm")
    patients().to_csv("data.csv", index=False)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_example(run):
    status, out, err = run("train", "--example", "wdbc", "--json")
    result = json.loads(out)
    assert (status, result["task"], result["rows"], len(result["features"])) == (0, "classification", 569, 30)
    assert result["test"]["accuracy"] > 0.93
    assert "positive class is 'malignant'" in err
    page = Page(Path("wdbc.report.html").read_text(encoding="utf-8"))
    assert page.tags.count("svg") == 4
    assert all(link.startswith("#") for link in page.links)
    for words in ("no external", "Majority", "Linear", "Confusion", "nearest the boundary", result["sha256"]):
        assert words in page.text


def test_users_text_stays_text(run, patients):
    labels = {"benign": "=1+1", "malignant": "<script>恶性</script>"}
    frame = patients().replace(labels).rename(columns={"size": "<img src=x>$大小_^$", "cost": "$array"})
    frame.assign(patient_id="@" + frame.patient_id, **{"$csr": 1}).to_csv("data.csv", index=False)
    assert run("train", "data.csv", "--target", "diagnosis")[0] == 0
    page = Page(Path("data.report.html").read_text(encoding="utf-8"))
    assert not {"script", "img"} & set(page.tags)
    assert "<img src=x>$大小_^$" in page.text
    rows = rows_of(run("predict", "data.wm", "data.csv")[1])
    assert {row["prediction"] for row in rows} == {"'=1+1", "<script>恶性</script>"}
    assert rows[0]["patient_id"] == "'@P0000"


@pytest.mark.usefixtures("files")
def test_predict_streams_every_row_in_order(run, study, patients, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_CELLS", 1)
    new = patients(350)
    new.iloc[:, ::-1].drop(columns="diagnosis").to_csv("new.csv", index=False)
    status, out, _ = run("predict", "model.wm", "new.csv")
    rows = rows_of(out)
    assert status == 0
    assert list(rows[0]) == [
        "prediction",
        "score",
        "probability_benign",
        "probability_malignant",
        "patient_id",
        "warning",
    ]
    assert [row["patient_id"] for row in rows] == list(new.patient_id)
    np.testing.assert_allclose([float(row["probability_malignant"]) for row in rows], study.predict_proba(new)[:, 1])
    assert run("predict", "model.wm", "new.csv", "-o", "out.csv")[1] == ""
    assert Path("out.csv").read_text() == out


@pytest.mark.usefixtures("files")
def test_predict_flags_strange_rows(run):
    Path("new.csv").write_text("size,cost,ward\n20,100,east\n900,100,North\n20,,south\n")
    _, out, err = run("predict", "model.wm", "new.csv")
    assert [row["warning"] for row in rows_of(out)] == [
        "unseen category: ward",
        "far outside the training range: size",
        "",
    ]
    assert "2 rows" in err


@pytest.mark.usefixtures("files")
def test_evaluate(run, study, patients):
    result = json.loads(run("evaluate", "model.wm", "data.csv", "--json")[1])
    assert result["test"]["accuracy"] == (study.predict(patients()) == patients().diagnosis).mean()
    assert f"{result['test']['accuracy']:.1%}" in run("evaluate", "model.wm", "data.csv")[1]


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "--example"),
        ("train absent.csv", "absent.csv"),
        ("train .", "folder"),
        ("train data.csv --target 9", "no column '9'"),
        ("train data.csv --C -1", "--C must be"),
        ("train data.csv --C 1 --nu 0.5", "Give one"),
        ("train data.csv --nu 0.99", "nu"),
        ("train data.csv --sensitivity 95", "such as 0.95"),
        ("train data.csv --target size --sensitivity 0.9", "is for classification"),
        ("train data.csv --task regression", "line 2"),
        ("train data.csv --positive sick", "no class 'sick'"),
        ("train data.csv --missing size", "COLUMN=VALUE"),
        ("train data.csv --drop size,cost,ward", "no column left"),
        ("train data.csv --time ward", "a date or a number"),
        ("train data.csv --encoding klingon", "not known"),
        ("train data.csv -o data.csv", "would overwrite"),
        ("train data.csv --report ./data.csv", "would overwrite"),
        ("train data.csv -o nowhere/model.wm", "no folder"),
        ("predict data.csv model.wm", "not a widemargin model"),
        ("predict model.wm data.csv -o data.csv", "would overwrite"),
        ("predict model.wm data.csv -o model.wm", "would overwrite"),
        ("predict model.wm narrow.csv -o out.csv", "lacks columns that the model needs: 'cost'"),
        ("evaluate model.wm unlabelled.csv", "no column 'diagnosis'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, patients, arguments, message):
    patients().drop(columns="cost").to_csv("narrow.csv", index=False)
    patients().drop(columns="diagnosis").to_csv("unlabelled.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = run(*arguments.split())
    assert status
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("files")
def test_a_late_fault_leaves_the_old_output(run, patients, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_CELLS", 1)
    Path("new.csv").write_text(patients(300).to_csv(index=False) + "P,large,1,north,benign\n")
    Path("out.csv").write_text("old")
    assert "line 302, column 'size'" in run("predict", "model.wm", "new.csv", "-o", "out.csv")[2]
    assert Path("out.csv").read_text() == "old"


def test_help_loads_no_large_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "widemargin", "train", "--help"], capture_output=True, text=True
    )
    assert "--sensitivity" in done.stdout
    assert "numpy" not in done.stderr


def test_a_small_prediction_does_not_load_scikit_learn(study, patients, tmp_path):
    study.save(tmp_path / "model.wm")
    patients().to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "widemargin", "predict", "model.wm", "new.csv"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert len(done.stdout.splitlines()) == len(patients()) + 1
    assert "sklearn" not in done.stderr


@pytest.mark.usefixtures("files")
def test_predict_warns_of_rows_without_output(run, study):
    Path("new.csv").write_text("size,cost,ward\nmm,1000 EUR,-\n20,100,north\n,,\n21,100,south\n")
    _, output, errors = run("predict", "model.wm", "new.csv")
    assert len(rows_of(output)) == 2
    assert errors == "warning: Skipped as units: line 2.\nwarning: Skipped as empty: line 4.\n"
    with pytest.warns(UserWarning, match="Skipped as"):
        study.predict("new.csv")


def test_declared_category_na_is_kept_from_training_to_prediction(run):
    header = "@relation r\n@attribute x real\n@attribute region {NA,EU}\n@attribute class {NA,b}\n@data\n"
    rows = "".join(f"{index / 7},{('NA,NA', 'EU,b')[index % 2]}\n" for index in range(40))
    Path("data.arff.gz").write_bytes(gzip.compress((header + rows).encode()))
    output = run("train", "data.arff.gz", "--positive", "NA", "--kernel", "linear", "-C", 1, "--json")[1]
    assert (json.loads(output)["rows"], json.loads(output)["positive"]) == (40, "NA")
    Path("data.csv").write_text("x,region,class\n" + rows)
    assert run("predict", "data.wm", "data.csv")[1] == run("predict", "data.wm", "data.arff.gz")[1]
    assert json.loads(run("evaluate", "data.wm", "data.csv", "--json")[1])["rows"] == 40
