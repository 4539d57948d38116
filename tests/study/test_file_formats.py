"""Archives, quoting, ARFF, merged cells and typed columns give the rows of a clean file, or an error."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from widemargin.study.options import reading_of
from widemargin.tables import archives, delimited, layout
from widemargin.tables.dates import times_in
from widemargin.tables.reading import read_blocks, read_table
from widemargin.tables.table import Reading

CSV = b"a,b\n1,x\n2,y\n"


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, reading=None):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, reading or Reading())

    return read_content


def get_rows(table):
    return [list(row) for row in zip(*(cells.to_pylist() for cells in table.columns), strict=True)]


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("../data.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: make_zip({"d/": "", "d/data": content, "__MACOSX/d/._data": "x", ".DS_Store": "x"}),
    "tar.gz": make_tar,
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compressed_file_of_any_format(read_content, name):
    frame = pd.read_csv(io.BytesIO(CSV), dtype=str)
    workbook = io.BytesIO()
    frame.to_excel(workbook, index=False)
    for content in (CSV, CSV.decode().encode("utf-16"), frame.to_parquet(), workbook.getvalue()):
        table = read_content(COMPRESSORS[name](content))
        assert (table.source, get_rows(table)) == ("data", [["1", "x"], ["2", "y"]])


@pytest.mark.parametrize("name", COMPRESSORS)
def test_expansion_limit_and_truncation(read_content, monkeypatch, name):
    content = COMPRESSORS[name](CSV + b"3,z\n" * 300_000)
    with pytest.raises(ValueError, match="cannot be"):
        read_content(content[: len(content) // 2])
    monkeypatch.setattr(archives, "MIN_SIZE_LIMIT", 2**20)
    with pytest.raises(ValueError, match="expands to more than 1 MiB"):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_zip({"train.csv": CSV, "test.csv": CSV}), "2 files: 'train.csv', 'test.csv'"),
        (make_zip({}), "empty archive"),
        (gzip.compress(b""), "is empty"),
        (gzip.compress(gzip.compress(gzip.compress(CSV))), "nests"),
        (b"7z\xbc\xaf\x27\x1c", "is a 7z file"),
    ],
    ids=["two files", "no file", "no content", "nested", "7z"],
)
def test_unreadable_archive(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


@pytest.fixture
def small_blocks(monkeypatch):
    """Parse with Arrow from line 101 on, in blocks of 100 lines."""
    monkeypatch.setattr(delimited, "_PREAMBLE_LINES", 100)
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 1)
    monkeypatch.setattr(layout, "BLOCK_CELLS", 1)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("offset", [0, 195])
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize(
    "texts",
    [
        {3: '"Fine" film'},
        {3: '"', 7: '"'},
        {3: '"opens', 4: 'closes"'},
        {3: '"never closed'},
        {3: '5" disk', 5: "'tis"},
    ],
)
def test_tsv_with_literal_quotes_keeps_every_row(read_content, texts, column, offset):
    rows = [[str(index), f"{index}.5"] for index in range(320)]
    for index, row in enumerate(rows):
        row.insert(column, texts.get(index - offset, "ok"))
    assert get_rows(read_content("".join("\t".join(row) + "\n" for row in [["a", "b", "c"], *rows]))) == rows


def test_csv_with_ditto_marks_keeps_every_row(read_content):
    rows = [[str(index), '"' if index in (5, 9) else "ok"] for index in range(20)]
    assert get_rows(read_content("a,b\n" + "".join(",".join(row) + "\n" for row in rows))) == rows


TEXTS = ['say "hi", twice', '5"', "two\nlines", "12 Main St\nDover, DE", "a\tb; c", "it's", '"quoted"', "x y"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("start", [0, 195])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize(
    "quoting",
    [{}, {"quoting": csv.QUOTE_ALL}, {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"}],
    ids=["minimal", "all", "backslash"],
)
def test_quoted_text_round_trips(read_content, quoting, delimiter, start):
    rows = [[str(index), TEXTS[index % 8] if start <= index < start + 16 else "ok"] for index in range(420)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **quoting).writerows([["n", "text"], *rows])
    table = read_content(buffer.getvalue())
    assert get_rows(table) == rows
    assert table.lines[-1] == 425
    assert any(note.startswith("Rows with a line break in a quoted field: 4") for note in table.notes)


def test_backslash_that_escapes_nothing_is_kept(read_content):
    table = read_content('a,b,c\n1,"C:\\data\\",\\N\n2,"say \\"x\\" in C:\\tmp",3\n3,y\\,z,4\n')
    assert get_rows(table) == [["1", "C:\\data\\", None], ["2", 'say "x" in C:\\tmp', "3"], ["3", "y,z", "4"]]


@pytest.mark.parametrize(
    ("header", "row_formats"),
    [
        ("a b\tc\n", ['{}   {}\t"x y"']),
        ("", ['{}   {}\t"x y"']),
        ("a b c\n", ['{}\t{}\t"x y"']),
        ("a\tb\tc\n", ['  {} {} "x y"', '{}\t\t{} \t"x y"\t', '{}\t{}\t"x y"']),
        ("Ward survey export\na\tb\tc\n", ["{}\t{}\tx y"]),
    ],
)
def test_spaces_mixed_with_tabs(read_content, header, row_formats):
    rows = [[f"{index}.5", str(index % 7), "x y"] for index in range(30)]
    lines = [row_formats[index % len(row_formats)].format(*row) + "\n" for index, row in enumerate(rows)]
    assert get_rows(read_content(header + "".join(lines))) == rows


def test_tsv_keeps_spaces_inside_fields(read_content):
    assert get_rows(read_content("1 234.5\tNew York\n2 345.5\tSan Diego\n" * 5))[0] == ["1 234.5", "New York"]


def test_ambiguous_delimiter_is_not_guessed(read_content):
    with pytest.raises(ValueError, match="--delimiter"):
        read_content("1 234,5\tNew York\n2 345,5\tSan Diego\n" * 5)


@pytest.mark.parametrize(("option", "delimiter"), [(":", ":"), ("tab", "\t"), ("\\t", "\t"), ("space", " \t")])
def test_delimiter_option(read_content, option, delimiter):
    table = read_content("a|b\n1,5|2,5\n3,5|4,5\n".replace("|", delimiter), reading_of(delimiter=option))
    assert get_rows(table) == [["1,5", "2,5"], ["3,5", "4,5"]]


def test_only_expected_column_is_not_split(read_content):
    table = read_content('text\nfine, thanks\n"a, b"\nnot so good\n', Reading(expected=("text",)))
    assert table["text"].to_pylist() == ["fine, thanks", "a, b", "not so good"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("row_count", [298, 299, 300, 305, 411])
@pytest.mark.parametrize("suffix", ["", ","])
def test_arrow_blocks_match_single_records(tmp_path, row_count, suffix):
    rows = [f"x{index}, {index} ,{'NA' if index % 9 else 1}" for index in range(row_count)]
    rows[150] = ",,"
    rows[160] = ""
    lines = ["name,a,b", *rows, "Total,9,9", *[",,"] * 15]
    (tmp_path / "data").write_text("".join(f"{line}{suffix}\n" for line in lines))
    blocks = list(read_blocks(tmp_path / "data", Reading()))
    indices = [index for index in range(row_count) if index not in (150, 160)]
    assert [row for block in blocks for row in get_rows(block)] == [
        [f"x{index}", str(index), None if index % 9 else "1"] for index in indices
    ]
    assert (np.concatenate([block.lines for block in blocks]) - 2).tolist() == indices
    assert "Skipped as empty: line 152, 162." in blocks[-1].notes


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("line", "message"), [("1", "has 1 fields"), ("1,2,3", "has 3"), ('1,"a"b', ": a quote")])
def test_error_in_a_late_block_names_its_line(read_content, line, message):
    with pytest.raises(ValueError, match=f"line 252 ?{message}"):
        read_content("a,b\n" + "1,2\n" * 250 + line + "\n" + "1,2\n" * 250)


@pytest.mark.parametrize("units", [",mm,,", "-,mm,1000 EUR,-", ",[mm],(1),", "text,Length,Price,Ward\n,mm,%,"])
@pytest.mark.parametrize("row_count", [1, 2, 30])
def test_units_row_above_few_or_many_rows(read_content, units, row_count):
    rows = [[f"P{index}", f"{index}.5", "7", "-" if index % 2 else "north"] for index in range(row_count)]
    content = f"id,size,cost,ward\n{units}\n" + "".join(",".join(row) + "\n" for row in rows)
    assert get_rows(read_content(content, Reading(expected=("size", "cost", "ward")))) == rows


@pytest.mark.parametrize("first_row", ["P0,large,,east", ",large,3,", ",large,,north", ",5 mm,large,"])
def test_first_row_with_a_word_is_not_units(read_content, first_row):
    assert len(read_content(f"id,size,cost,ward\n{first_row}\n" + "P1,2,3,north\n" * 5)) == 6


def test_arff_tokens(read_content):
    table = read_content(
        "@relation 'r' % comment\n"
        "@attribute 'a % b'{NA 'x, y' \"it's\",'?'} % it's a comment\n"
        "@ATTRIBUTE\tn REAL [0,40]\n"
        "@attribute s string\n"
        "@data % rows\n"
        "NA 1.50\t'tab\\there \\'q\\' 5\\%' % comment\n"
        "'x, y',?,z,{2}\n"
        '"it\'s",,z\n'
        "'?',3,?,\n"
        "{1 4, 2 w}\n"
        "?,5,z\n"
    )
    assert table.names == ["a % b", "n", "s"]
    assert get_rows(table) == [
        ["NA", "1.5", "tab\there 'q' 5%"],
        ["x, y", None, "z"],
        ["it's", None, "z"],
        ["?", "3", None],
        ["NA", "4", "w"],
        [None, "5", "z"],
    ]
    assert "The instance weights, first on line 7, are not used." in table.notes


@pytest.mark.parametrize(
    ("pattern", "directives"),
    [
        ("", "%Y-%m-%dT%H:%M:%S"),
        ("dd/MM/yyyy", "%d/%m/%Y"),
        ("MM.dd.yy", "%m.%d.%y"),
        ("yyyyMMdd", "%Y%m%d"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "%Y-%m-%dT%H:%M:%S.000+0100"),
        ("'EEE, d MMM yyyy hh:mm a'", "%a, %d %b %Y %I:%M %p"),
    ],
)
def test_arff_date_format(read_content, pattern, directives):
    days = pd.to_datetime(["2024-02-01", "2024-01-02", "2024-01-03"])
    header = f"@relation r\n@attribute day date {pattern}\n@data\n"
    table = read_content(header + "".join(f"'{day.strftime(directives)}'\n" for day in days))
    assert [text[:10] for text in table["day"].to_pylist()] == ["2024-02-01", "2024-01-02", "2024-01-03"]
    assert times_in(table, "day").argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("declaration", "row", "message"),
    [
        ("numeric", "x", "line 4 .*is numeric"),
        ("numeric", "1,2", "line 4 .*2 values"),
        ("numeric", "{1 2}", "line 4 .*index from 0 to 0"),
        ("string", "'open", "line 4 .*unclosed"),
        ("date dd/MM/yyyy", "31/31/2024", "line 4 .*not a date"),
        ("{a,b", "a", "line 2 .*closing brace"),
        ("relational", "a", "line 2 .*relational"),
    ],
)
def test_invalid_arff_names_its_line(read_content, declaration, row, message):
    with pytest.raises(ValueError, match=message):
        read_content(f"@relation r\n@attribute x {declaration}\n@data\n{row}\n")


def test_merged_cells_fill_data_but_not_titles(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Survey"], ["site", "Measured"], [None, "a", "b", "c"]]
    rows += [["north", 1, 2, 3], [None, 4, None, 6], ["south", 7, 8, 9], [None, 1, 2, 3], ["Total", None, 12, 21]]
    for row in [[], *rows]:
        book.active.append([None, *row])
    for cells in ("B2:E2", "B3:B4", "C3:E3", "B5:B6", "C6:D6", "B7:B8", "B9:C9"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", Reading())
    assert table.names == ["site", "a", "b", "c"]
    assert [" ".join(row) for row in get_rows(table)] == ["north 1 2 3", "north 4 4 6", "south 7 8 9", "south 1 2 3"]


def test_intervals_periods_and_uuids_read_as_their_csv(read_content):
    identifiers = [uuid.UUID(int=2**100 + index) for index in range(3)]
    frame = pd.DataFrame(
        {
            "bin": pd.cut([5, 15, np.nan], [0, 10, 20]),
            "range": pd.interval_range(0.0, 1.5, 3, closed="left"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "key": identifiers,
        }
    )
    table = read_table(frame, Reading())
    assert table["bin"].to_pylist() == ["(0, 10]", "(10, 20]", None]
    assert table.categorical == {"bin"}
    expected = get_rows(read_content(frame.drop(columns="bin").to_csv(index=False)))
    assert [row[1:] for row in get_rows(table)] == expected
    assert get_rows(read_content(frame.drop(columns="bin").to_parquet())) == expected
    parquet = io.BytesIO()
    pq.write_table(pa.table({"key": pa.array([each.bytes for each in identifiers], pa.uuid())}), parquet)
    for other in (read_content(parquet.getvalue()), read_table(pl.DataFrame({"key": identifiers}), Reading())):
        assert other["key"].to_pylist() == list(map(str, identifiers))
