"""Tables with a column for each sample, and labels in a separate file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin
from widemargin.study.options import reading_of
from widemargin.tables.numbers import numbers_in
from widemargin.tables.reading import read_table

SAMPLES = [f"GSM-{index}" for index in range(40)]
LABELS = pd.Series(["normal", "tumor"] * 20, SAMPLES, name="status")
GENES = pd.DataFrame(
    (np.random.default_rng(0).normal(size=(6, 40)) + 4 * (LABELS == "tumor").to_numpy()).round(3),
    pd.Index([f"G{index}" for index in range(6)], name="gene"),
    SAMPLES,
)
TSV = GENES.to_csv(sep="\t")


@pytest.fixture(autouse=True)
def write_genes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genes.tsv").write_text(TSV)


def assert_has_genes(table):
    np.testing.assert_array_equal([numbers_in(table, name).values for name in GENES.index], GENES)
    assert table["sample_id"].to_pylist() == SAMPLES


@pytest.mark.parametrize(
    "content",
    [
        TSV,
        GENES.to_csv(index_label=""),
        GENES.to_csv(index_label=False, sep=" "),
        GENES.to_csv(sep=";", decimal=",").replace("\n", ";\n"),
        "#1.2\n6\t40\n" + pd.concat([pd.Series("na", GENES.index, name="Description"), GENES], axis=1).to_csv(sep="\t"),
        '!Series_title\t"A study"\n!Sample_title' + "\tx" * 40 + "\n" + TSV + "!series_matrix_table_end\n",
        "Expression" + "\t" * 40 + "\n" + TSV,
        "\tSite A" + "\t" * 20 + "Site B" + "\t" * 19 + "\n" + TSV + "Total" + "\t1" * 40 + "\n",
        GENES.assign(gene=GENES.index).to_csv(index=False),
    ],
    ids=["tsv", "blank corner", "R", "decimal commas", "GCT", "GEO", "title", "groups and total", "names last"],
)
def test_transposed_file(content):
    Path("data").write_text(content)
    table = read_table("data", reading_of(transpose=True))
    assert table.names == ["sample_id", *GENES.index]
    assert_has_genes(table)


def test_transposed_frame_parquet_and_workbook():
    GENES.to_parquet("genes.parquet")
    GENES.to_excel("genes.xlsx")
    for source in (GENES, GENES.reset_index(), "genes.parquet", "genes.xlsx"):
        assert_has_genes(read_table(source, reading_of(transpose=True)))


def test_transposed_row_of_labels_is_a_column():
    label_row = "\t".join(["class", *LABELS]) + "\n"
    header, body = TSV.split("\n", 1)
    for content in (f"{header}\n{label_row}{body}", label_row + body, TSV + label_row):
        Path("data").write_text(content)
        assert read_table("data", reading_of(transpose=True))["class"].to_pylist() == list(LABELS)


def test_transposed_matrix_without_names():
    GENES.to_csv("data", header=False, index=False)
    table = read_table("data", reading_of(transpose=True))
    assert (len(table), len(table.names), table.named) == (40, 6, False)


SHUFFLED = LABELS.sample(frac=1, random_state=0)
LABEL_FILES = {
    "by identifier": SHUFFLED.to_csv(index_label="sample"),
    "no header": SHUFFLED.to_csv(header=False, sep="\t"),
    "identifier last": SHUFFLED.reset_index().iloc[:, ::-1].to_csv(index=False),
    "row numbers": SHUFFLED.reset_index().to_csv(),
    "names from R": SHUFFLED.to_csv(index_label=False).replace("-", "."),
    "extra sample": SHUFFLED.to_csv() + "GSM-99,tumor\n",
    "samples as columns": SHUFFLED.to_frame().T.to_csv(),
    "one column": LABELS.to_csv(index=False),
    "one column, no header": LABELS.to_csv(index=False, header=False),
    "one line": " ".join(LABELS),
    "CLS": "40 2 1\n# normal tumor\n" + "0 1 " * 20 + "\n",
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_label_file(form):
    Path("labels").write_text(LABEL_FILES[form])
    table = read_table("genes.tsv", reading_of(transpose=True, labels="labels"))
    assert table[table.target].to_pylist() == list(LABELS)


def test_labels_from_python_objects():
    for labels in (SHUFFLED, SHUFFLED.to_frame(), SHUFFLED.to_dict(), list(LABELS), LABELS.to_numpy()):
        table = read_table(GENES.T, reading_of(labels=labels))
        assert table[table.target].to_pylist() == list(LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELS[1:].to_csv(index=False), "39 labels, and genes.tsv has 40 samples"),
        (LABELS.to_csv().replace("GSM", "S"), "no column of sample identifiers in common"),
        (LABELS.to_csv() + "GSM-0,tumor\n", "line 42: 'GSM-0' has other values than in line 2"),
    ],
    ids=["too few", "other identifiers", "conflict"],
)
def test_labels_that_do_not_match(content, message):
    Path("labels").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_table("genes.tsv", reading_of(transpose=True, labels="labels"))


def test_train_evaluate_and_predict(run):
    SHUFFLED[1:].to_frame().assign(stage=lambda frame: frame.status.str.len()).to_csv("labels.csv")
    options = ["--transpose", "--labels", "labels.csv", "--json"]
    status, output, errors = run("train", "genes.tsv", "--target", "status", "--kernel", "linear", "-C", 1, *options)
    assert status == 0, errors
    summary = json.loads(output)
    assert (summary["rows"], summary["features"]) == (39, list(GENES.index))
    assert "Left out 1 row" in errors
    assert json.loads(run("evaluate", "genes.wm", "genes.tsv", *options)[1])["test"]["accuracy"] == 1
    assert run("predict", "genes.wm", "genes.tsv", "--transpose", "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv", index_col="sample_id").prediction.to_dict() == LABELS.to_dict()
    assert "--transpose" in run("predict", "genes.wm", "genes.tsv")[2]
    assert "would overwrite" in run("train", "genes.tsv", *options, "-o", "labels.csv")[2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_positional_labels_are_not_reused_for_the_test_file():
    options = {"transpose": True, "labels": list(LABELS), "test": GENES.iloc[:, ::-1] + 0.1, "kernel": "linear", "C": 1}
    with pytest.raises(ValueError, match="test_labels"):
        widemargin.train(GENES, **options)
    assert widemargin.train(GENES, test_labels=list(LABELS)[::-1], **options).summary["test"]["accuracy"] == 1
