"""A file as people save it gives what a clean one gives, or a message with its line."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from widemargin.study.dataset import dataset_of
from widemargin.study.options import Journal, Options
from widemargin.tables import layout
from widemargin.tables.dates import times_in
from widemargin.tables.numbers import numbers_in
from widemargin.tables.reading import read_blocks, read_table
from widemargin.tables.table import Reading


@pytest.fixture
def read(tmp_path):
    def read(content, **reading):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Reading(**reading))

    return read


def assert_holds(table, frame):
    data = dataset_of(table, Options(target=frame.columns[4]), Journal())
    assert data.inputs.names == list(frame.columns[1:4])
    np.testing.assert_array_equal(data.raw[:, :2], frame.iloc[:, 1:3])
    assert [data.inputs.columns[2].categories[int(code)] for code in data.raw[:, 2]] == list(frame.iloc[:, 3])
    assert [data.classes[code] for code in data.y] == list(frame.iloc[:, 4])


def with_cost(frame, spell, **keywords):
    return frame.assign(cost=frame.cost.map(spell)).to_csv(index=False, **keywords)


def european(value):
    return f"{value:,.1f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "plain": lambda f, t: t,
    "crlf": lambda f, t: t.replace("\n", "\r\n"),
    "cr": lambda f, t: t.replace("\n", "\r"),
    "bom": lambda f, t: t.encode("utf-8-sig"),
    "utf-16 tabs": lambda f, t: t.replace(",", "\t").encode("utf-16"),
    "semicolons, blank last lines": lambda f, t: t.replace(",", ";") + "\n\n  \n",
    "aligned by spaces": lambda f, t: f.to_string(index=False),
    "spaces after commas": lambda f, t: t.replace(",", ", "),
    "decimal commas": lambda f, t: f.to_csv(index=False, sep=";", decimal=","),
    "thousands points": lambda f, t: with_cost(f, european, sep=";", decimal=","),
    "thousands commas": lambda f, t: with_cost(f, "{:,.1f}".format),
    "accountants": lambda f, t: with_cost(f, lambda v: f"(${-v:,.1f})" if v < 0 else f"${v:,.1f}"),
    "units": lambda f, t: with_cost(f, "{} kg".format),
    "title": lambda f, t: "Ward survey,,,,\n,,,,\n" + t,
    "comments": lambda f, t: "# Exported: today\n# Source: ward\n" + t,
    "sep line": lambda f, t: "sep=;\n" + t.replace(",", ";"),
    "group names": lambda f, t: ",Measured,Measured,,\n" + t,
    "units row": lambda f, t: t.replace("\n", "\n,mm,euro,,\n", 1),
    "total and footnote": lambda f, t: t + "Total,1,2,,\nSource: the ward's books\n",
    "comma after the header only": lambda f, t: t.replace("\n", ",\n", 1),
    "comma after each row": lambda f, t: t.replace("\n", ",\n"),
    "row names from R": lambda f, t: f.to_csv(index_label=False),
    "index from pandas": lambda f, t: f.to_csv(),
    "a label in capitals": lambda f, t: t.replace("benign", "BENIGN", 1),
    "a NUL": lambda f, t: t.replace("north", "north\0", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_csv_as_people_save_it(read, patients, form):
    frame = patients(60)
    assert_holds(read(FORMS[form](frame, frame.to_csv(index=False))), frame)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", "编号 大小 费用 病房 诊断 北区 南区 门诊 良性 恶性"),
        ("big5", "編號 大小 費用 病房 診斷 北區 南區 門診 良性 惡性"),
        ("cp1252", "id größe coût unité résultat été hôpital crèche bénin sévère"),
        ("cp1252", "id size_µm temp_°C ward result a b c yes no"),
        ("cp1250", "id wielkość koszt oddział wynik północ południe żaden łagodny złośliwy"),
        ("shift_jis", "id 大きさ 費用 病棟 診断 北病棟 南病棟 なし 良性 悪性"),
        ("utf-16-le", "id 大小 費用 病房 診斷 北區 南區 門診 良性 惡性"),
        ("utf-16", "編號 大小 費用 病房 診斷 北區 南區 門診 良性 惡性"),
        ("cp1252", "id épaisseur prix_payé unité résultat pédiatrie maternité à_domicile bénin sévère"),
    ],
)
def test_encodings(read, patients, encoding, words):
    words = words.split()
    frame = patients(60).replace(dict(zip(["north", "south", "none", "benign", "malignant"], words[5:], strict=True)))
    frame.columns = words[:5]
    assert_holds(read(frame.to_csv(index=False).encode(encoding)), frame)


def test_an_accent_far_into_a_file(read):
    assert read("a,b\n" + "1,plain text\n" * 100_000 + "2,café\n")["b"][-1].as_py() == "café"


def test_workbook_with_a_cover_and_empty_margins(tmp_path, patients):
    frame, path = patients(60), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"].cell(90, 12, " ")
    table = read_table(path, Reading())
    assert_holds(table, frame)
    assert table.where(0) == "book.xlsx, row 4"
    assert_holds(read_table(path, Reading(sheet=2)), frame)
    with pytest.raises(ValueError, match=r"no sheet 'x'\. It has 'Cover', 'Data'"):
        read_table(path, Reading(sheet="x"))


def test_parquet_and_frames(tmp_path, patients):
    frame = patients(60)
    frame.astype({"ward": "category"}).to_parquet(tmp_path / "data")
    polars = pl.DataFrame(frame.to_dict("list"), schema_overrides={"ward": pl.Categorical})
    for source in (tmp_path / "data", frame, frame.astype(object), polars):
        assert_holds(read_table(source, Reading()), frame)


ARFF = """% A comment
@RELATION loans
@attribute 'other parties' { none, 'co applicant'}
@attribute amount INTEGER
@attribute day date "yyyy-MM-dd"
@attribute grade {1,2}
@data
none,1.5,2024-01-02,2
'co applicant',?,2024-01-03,1
"""


def test_arff(read):
    table = read(ARFF)
    assert table["other parties"].to_pylist() == ["none", "co applicant"]
    assert table["amount"].to_pylist() == ["1.5", None]
    assert (table.target, table.categorical) == ("grade", {"other parties", "grade"})


def test_libsvm(read):
    table = read("# A comment\r\n-1\r\n+1 1:0.5 3:2e1 # why\r\n-1 qid:2 2:-1 \r\n")
    assert table.matrix.toarray().tolist() == [[0, 0, 0, 0], [0, 0.5, 0, 20], [0, 0, -1, 0]]
    assert table.lines.tolist() == [2, 3, 4]
    assert read("1:2 2:3\n2:1\n")["label"].null_count == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n1,2,3\n", "line 4 has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9,10\n1,2,3\n", "line 4 has 4 fields"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is unclosed"),
        (ARFF + "maybe,1,2024-01-04,1\n", "line 10 is not valid ARFF"),
        ("1 1:2\n" * 9 + "1 1:x\n1 1:2\n", "line 10 is not"),
        ("1 1:2\n1 1:nan\n", "line 2 is not"),
        ("1 1:2\n1,2 1:3\n", "line 2 has several labels"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (b"\x1f\x8b\x08\0" + bytes(range(256)), "cannot be expanded as gzip"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not a CSV"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_wrong_encoding_names_the_line(read):
    with pytest.raises(ValueError, match="line 3 is not valid utf-8"):
        read("a,b\n1,x\n2,é\n".encode("cp1252"), encoding="utf-8")


def test_a_word_among_numbers_names_its_cell(read, patients):
    frame = patients(60).astype(object)
    frame.loc[7, "size"] = "about 12"
    table = read(frame.to_csv(index=False))
    with pytest.raises(ValueError, match=re.escape("line 9, column 'size': 'about 12'")):
        dataset_of(table, Options(), Journal())
    assert np.isnan(dataset_of(table, Options(missing={"size": "about 12"}), Journal()).raw[7, 0])


def test_a_comma_that_could_be_either_is_not_guessed(read):
    text = "a;b\n1,234;x\n5,678;y\n"
    with pytest.raises(ValueError, match=r"line 2.*--decimal"):
        numbers_in(read(text), "a")
    assert numbers_in(read(text, decimal=","), "a").values.tolist() == [1.234, 5.678]
    assert numbers_in(read("a;b\n12.000;0,5\n7;1,25\n"), "a").values.tolist() == [12000, 7]


@pytest.mark.parametrize(
    ("first", "named"),
    [("400,410,420,kind", True), ("0,1,2,3", True), ("0.3,0.1,0.2,x", False), ("0.3,?,0.2,y", False)],
)
def test_a_header_of_numbers(read, first, named):
    assert read(first + "\n" + "0.5,0.2,0.9,x\n0.1,0.7,0.3,y\n" * 5).named is named


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y年%m月%d日"])
def test_dates_are_put_in_order(read, form):
    days = pd.to_datetime(["2024-02-01", "2023-12-25", "2024-01-02"])
    table = read("day,x\n" + "".join(f"{day.strftime(form)},1\n" for day in days))
    assert times_in(table, "day").argsort().tolist() == [1, 2, 0]


def test_dates_that_could_be_either_are_not_guessed(read):
    with pytest.raises(ValueError, match=r"line 2.*day or the month"):
        times_in(read("day,x\n01/02/2024,1\n02/01/2024,1\n"), "day")


@pytest.mark.parametrize("n", [99, 100, 101, 110, 111, 350])
def test_blocks_lose_no_row(tmp_path, monkeypatch, n):
    monkeypatch.setattr(layout, "BLOCK_CELLS", 1)
    (tmp_path / "data").write_text("name,a,b\n" + "".join(f"x,{i},1\n" for i in range(n)) + "Total,9,9\n")
    blocks = list(read_blocks(tmp_path / "data", Reading()))
    assert [int(cell) for block in blocks for cell in block["a"].to_pylist()] == list(range(n))
    assert max(map(len, blocks)) <= 111
