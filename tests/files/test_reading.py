"""Files as people save them: each gives the clean file's table, or a message whose advice gives it."""

import datetime
import gzip
import io
import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import InvalidInput
from engine.limits import Limits
from engine.table import Labels
from service.datasets import csv_file, parquet_file
from service.datasets.options import ReadOptions
from service.datasets.reading import read_table

CLEAN = """day,größe,site,paid
2024-01-03,1234.5,Zürich,true
2024-01-15,-17.25,north east,false
2024-02-01,,Zürich,true
2024-03-22,3,south,false
"""
TABLE = {
    "day": ["2024-01-03", "2024-01-15", "2024-02-01", "2024-03-22"],
    "größe": [1234.5, -17.25, None, 3],
    "site": ["Zürich", "north east", "Zürich", "south"],
    "paid": [1, 0, 1, 0],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(form):
    text = CLEAN
    for day in TABLE["day"]:
        text = text.replace(day, datetime.date.fromisoformat(day).strftime(form))
    return text


def cells(column):
    if isinstance(column, Labels):
        assert list(column.names) == sorted({column.names[code] for code in column.codes if code >= 0})
        return [column.names[code] if code >= 0 else None for code in column.codes]
    return np.where(np.isnan(column), None, column).tolist()


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "upload"

    def reading(content, limits=Limits(), **options):  # noqa: B008
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), limits)

    return reading


@pytest.fixture(scope="module")
def read(reading):
    return lambda *file, **options: {name: cells(c) for name, c in reading(*file, **options).table.columns.items()}


SAVED_OTHERWISE = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\N{NARROW NO-BREAK SPACE}234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-17.25", "-$17.25"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark and CRLF": "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "spaces and quotes": '"' + CLEAN.rstrip().replace(",", '" , "').replace("\n", '"\n"') + '"',
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n") + " \n,,,\n",
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "a title": "Sales, first quarter\n\n" + CLEAN,
    "a padded title": "Sales;;;\nYear;2024;;\n;;;\n" + GERMAN,
    "a separator line": "sep=;\n" + GERMAN,
    "group headings": "When,What,,\n" + CLEAN,
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "a typographic minus": CLEAN.replace("-17", "\N{MINUS SIGN}17"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    **{
        f"dates as {form}": with_dates(form) for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", '"%B %d, %Y"']
    },
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", "NaN", "NULL", "#N/A", "-"]},
}


@pytest.mark.parametrize("content", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_file_saved_otherwise_gives_the_same_table(read, content):
    assert read(content) == TABLE


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("y\n1.5\n\n2\n", {"y": [1.5, 2]}),
        ("y\n1,5\n2\n3,25\n", {"y": [1.5, 2, 3.25]}),
        ("Weights\n\ny\n1\n2\n", {"y": [1, 2]}),
        ("Weights, by day\n\ny\n1\n2\n3\n", {"y": [1, 2, 3]}),
        ("Author,Kim\nCity,Oslo\n\nx,y\n1,2\n", {"x": [1], "y": [2]}),
        ('"","y"\n"1",2.5\n', {"column_1": [1], "y": [2.5]}),
        ("a,,c\n1,2,3\n4,5,6\n", {"a": [1, 4], "column_2": [2, 5], "c": [3, 6]}),
        ("country,2020,2021\nPeru,1,2\n", {"country": ["Peru"], "2020": [1], "2021": [2]}),
        ("x,y\n1.234,1\n2.500,2\n", {"x": [1.234, 2.5], "y": [1, 2]}),
        ("x;y\n1.234;0,5\n2.500;2\n", {"x": [1234, 2500], "y": [0.5, 2]}),
        ("x;y\n1.234;0.5\n2.500;2\n", {"x": [1.234, 2.5], "y": [0.5, 2]}),
        ('pipe,y\n5" wide,1\n"a, ""b""\nc",2\n', {"pipe": ['5" wide', 'a, "b"\nc'], "y": [1, 2]}),
        ("dose,y\nNone,1\nhigh,None\n", {"dose": ["None", "high"], "y": [1, None]}),
        ("id\n9007199254740993\n9007199254740992\n", {"id": ["9007199254740993", "9007199254740992"]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
        ("*,^a.*$\n1,b\n", {"*": [1], "^a.*$": ["b"]}),
    ],
)
def test_awkward_files(read, content, table):
    assert read(content) == table


@pytest.mark.parametrize(
    ("content", "cause", "options", "table"),
    [
        ("y\n1\n2\nsoon\n", "Row 4 of column 'y' has 'soon'", {"missing_values": ["soon"]}, {"y": [1, 2, None]}),
        ("y\n1\n2\n3+\n", "'3+'", {"labels": ["y"]}, {"y": ["1", "2", "3+"]}),
        ("y\nlow\nlow\nlow\n1\n2\n", "'low'", {"missing_values": ["low"]}, {"y": [None, None, None, 1, 2]}),
        ("y\n1\ninf\n", "'inf'", {"missing_values": ["inf"]}, {"y": [1, None]}),
        ("x,y\nm,kg\n1,2\n", "Row 2", {"skip_rows": [2]}, {"x": [1], "y": [2]}),
        ("x;y\n1.234;1\n", "'1.234'", {"decimal": "comma"}, {"x": [1234], "y": [1]}),
        ("x;y\n1,234;1\n", "'1,234'", {"decimal": "comma"}, {"x": [1.234], "y": [1]}),
        ('x,y\n"1,234",1\n', "'1,234'", {"decimal": "point"}, {"x": [1234], "y": [1]}),
        ("x;y\n1,5;1\n2.5;1\n", "'2.5'", {"labels": ["x"]}, {"x": ["1,5", "2.5"], "y": [1, 1]}),
        ("y\n12%\n7.5%\n", "unit", {"numbers": ["y"]}, {"y": [12, 7.5]}),
        ("y\n10 mg\n20 mg\n", "unit", {"labels": ["y"]}, {"y": ["10 mg", "20 mg"]}),
        ("d\n01/02/2024\n", "'01/02/2024'", {"date_order": "day_first"}, {"d": ["2024-02-01"]}),
        ("g\nNorth\nnorth\n", "Row 3", {"letter_case": "ignore"}, {"g": ["North", "North"]}),
        ("g\nAa\naa\n", "'Aa'", {"letter_case": "keep"}, {"g": ["Aa", "aa"]}),
        ("g,y\na,1\nb,2\nTotal,3\n", "'Total'", {"last_row": 3}, {"g": ["a", "b"], "y": [1, 2]}),
        ("g,y\na,1\nTotal,3\n", "'Total'", {"last_row": 3}, {"g": ["a", "Total"], "y": [1, 3]}),
        ("g,y\na,1\nb,2\nSource: us\n", "row 4 has 1", {"last_row": 3}, {"g": ["a", "b"], "y": [1, 2]}),
        ("g,y\na,1\nb,2,5\nc,3\n", "row 3 has 3", {"skip_rows": [3]}, {"g": ["a", "c"], "y": [1, 3]}),
        ("0,1\n2,3\n", "column names", {"header_row": 1}, {"0": [2], "1": [3]}),
        (CLEAN.encode("cp1252"), "utf-8", {"encoding": "windows-1252"}, TABLE),
        (CLEAN.encode("utf-16"), "utf-8", {"encoding": "utf-16"}, TABLE),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_the_option_that_settles_it(read, content, cause, options, table):
    with pytest.raises(InvalidInput) as refusal:
        read(content)
    assert cause in refusal.value.detail
    assert f"{next(iter(options))}=" in refusal.value.detail
    assert read(content, **options) == table


@pytest.mark.parametrize(
    ("content", "code", "options", "before", "after"),
    [
        ("g\n01\n02\n", "read-as-labels", {"numbers": ["g"]}, ["01", "02"], [1, 2]),
        ("g\nEU\nNA\n", "read-as-missing", {"labels": ["g"]}, ["EU", None], ["EU", "NA"]),
        ("g\nfree\npro\n360\n", "read-as-labels", {"labels": ["g"]}, ["free", "pro", "360"], ["free", "pro", "360"]),
        ("Title\ng,y\na,1\n", "title-skipped", {"header_row": 2}, ["a"], ["a"]),
    ],
)
def test_a_judgement_is_reported_and_can_be_overruled(reading, content, code, options, before, after):
    table, warnings = reading(content)
    assert (cells(table.columns["g"]), [warning["code"] for warning in warnings]) == (before, [code])
    table, warnings = reading(content, **options)
    assert (cells(table.columns["g"]), warnings) == (after, [])


def test_blocks_do_not_change_the_reading(read, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 40)
    rows = "".join(f'{n};{n};"line\nbreak"\n' for n in range(50))
    table = read("amount;code;note\n" + rows + "1.234,5;007;end\n")
    assert table["amount"] == [*range(50), 1234.5]
    assert table["code"] == [*map(str, range(50)), "007"]
    assert table["note"] == ["line\nbreak"] * 50 + ["end"]
    with pytest.raises(InvalidInput, match="Row 52 of column 'code' has 'oops'"):
        read("amount;code;note\n" + rows + "1;oops;end\n")


def test_decimal_marks_may_not_change_between_blocks(read, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 40)
    with pytest.raises(InvalidInput, match="one mark"):
        read("x;y\n" + "1,5;1\n" * 7 + "1.234;1\n" * 6 + "2.5;1\n" * 20)


def parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def test_parquet_columns_keep_their_types(read, monkeypatch):
    monkeypatch.setattr(parquet_file, "SLICE_VALUES", 20)
    content = parquet(
        y=[1.5, None, float("nan")],
        paid=[True, False, None],
        X=[[1, 2], None, [3, None]],
        Z=np.eye(3, 2),
        code=["10", "NA", "b"],
        plan=pl.Series(["1", "2", "x"], dtype=pl.Categorical),
        day=[datetime.date(2024, 1, 31)] * 3,
        id=[2**53, 2**53 + 1, 1],
    )
    assert read(content, labels=["code"]) == {
        "y": [1.5, None, None],
        "paid": [1, 0, None],
        "X": [[1, 2], [None, None], [3, None]],
        "Z": [[1, 0], [0, 1], [0, 0]],
        "code": ["10", "NA", "b"],
        "plan": ["1", "2", "x"],
        "day": ["2024-01-31"] * 3,
        "id": [str(2**53), str(2**53 + 1), "1"],
    }


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", {}, "empty"),
        ("x,y\n", {}, "no data"),
        ("x,x\n1,2\n", {}, "2 columns are called 'x'"),
        ('x,y\n1,"a\n2,b\n3,c\n', {}, "Row 2 has a quotation mark"),
        ('x,y\n1,"a\n2,"b\n3,c\n', {}, "Row 2 has a quotation mark"),
        ("x\n1\n", {"labels": ["y"]}, "no column 'y'"),
        ("x\n1\n", {"header_row": 9}, "row 9"),
        ("x\n1.5\n", {"decimal": "comma"}, "no decimal comma"),
        ("x\n1\n2\n3\n", {"limits": Limits(rows=2)}, "BAYESD_MAX_ROWS"),
        ("x," * 20_000, {}, "more columns"),
        (b"PK\x05\x06" + bytes(18), {}, "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0), {}, "neither whole Parquet nor text"),
        (parquet(x=[1, 2, 3]), {"limits": Limits(rows=2)}, "BAYESD_MAX_ROWS"),
        (parquet(x=[1, 2, 3])[:-9], {}, "neither whole Parquet"),
        (parquet(x=[1, 2, 3])[:-30] + b"PAR1", {}, "damaged"),
        (parquet(x=[[1, 2], [3]]), {}, "Row 2 of column 'x'"),
        (parquet(x=[1.0, np.inf]), {}, "infinite"),
        (parquet(x=[{"a": 1}]), {}, "Struct"),
        (parquet(x=["1", "2", "soon"]), {}, "'soon'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, content, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content, **options)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*',,;\n\n\n" \t\0-.%$', "1", "234", "a", "NA", "1/2/24", "true", "é", "٣"])))
def test_any_text_gives_a_table_or_a_refusal(reading, pieces):
    try:
        table = reading("".join(pieces)).table
    except InvalidInput as refusal:
        assert refusal.detail
    else:
        assert {len(cells(column)) for column in table.columns.values()} == {table.rows}
