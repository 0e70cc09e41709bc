import csv
import io
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symnn.diagnostics import InputError
from symnn.io.tables import read_table

CLEAN = "site,price,yield\nNorth,12500.5,-3.25\nSouth,9000,4.5\nEast,1200,0.125\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n  \n,,\n"),
    "title": "Sites, May,\n,,\n" + CLEAN,
    "title with commas": "Sites, May, draft\n" + SEMICOLONS.replace(".", ","),
    "notes": "# Exported: May, by hand, twice\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "group names": "Place,Values,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "upper case": CLEAN.replace("site,price,yield", "SITE,PRICE,YIELD"),
    "thousands commas": CLEAN.replace("12500.5", '"12,500.5"').replace("1200", '"1,200"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("12500", "12.500").replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("12500", "12\u00a0500"),
    "currency": CLEAN.replace("h,", "h,$").replace("t,1", "t,$1"),
    "pasted minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(text):
    table = read_table(text, "sites.csv")
    assert len(table.header) == 3
    assert table.texts(table.find("site")) == ["North", "South", "East"]
    assert table.numbers(table.find("price")).tolist() == [12500.5, 9000, 1200]
    assert table.numbers(table.find("yield")).tolist() == [-3.25, 4.5, 0.125]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv:1:1: the file is empty"),
        ("x,y\n", "no rows below the header"),
        ("1,2\n3,4\n", "add a header"),
        ("x,y\n1,2\n\n3,\n", "t.csv:4:3: row 4, column 'y': the cell is blank"),
        ("x,y\n1,2\n3\n", "row 3, column 'y': the row ends before"),
        ("x,y\n1,2\n3,4,5\n", "row 3 has 3 cells"),
        ("x,y\n1,#DIV/0!\n", "'#DIV/0!' is not a number"),
        ("x,y\n1,inf\n", "'inf' is not a number"),
        ("x,y\n1,1_0\n", "'1_0' is not a number"),
        ("x,y\n1,1e999\n", "too large"),
        ("x,y\n1,50%\n", "per cent"),
        ("x,y\nm,s\n1,2\n", "holds units"),
        ("x;y\n1;1.200\n2;300\n", "may mean 1200 or 1.200"),
        ('x,y\n1,"1,200"\n2,300\n', "may mean 1200 or 1.200"),
        ("x;y\n1;1.5\n2;2,5\n", "use one throughout"),
        ("x,y\n1,$2\n2,€3\n", "mixes the currencies"),
        ("x,y\na,1\nb,2\nTotal,3\n", "row 4 sums up"),
        ('x,y,note\n1,2,"open\n3,4,\n', "quote in row 2 is never closed"),
        ("x,y,y\n1,2,3\n", "both named 'y'"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError) as caught:
        table = read_table(text, "t.csv")
        table.numbers(table.find("y") or 0)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("x,y\n1,1.200\n", [1.2]),
        ("x;y\n0,5;1.200\n", [1200]),
        ("x;y\n0,5;1,200\n", [1.2]),
        ("x\n0,5\n1,25\n", [0.5, 1.25]),
        ("Points, May\n\nx\n0.5\n1\n", [0.5, 1]),
        ("site,2020,2021\na,1,2\n", [2]),
        (",x\na,1\nb,2\n", [1, 2]),
        ("firm,x\nShell,1\nEni,2\nTotal,7\n", [1, 2, 7]),
    ],
)
def test_the_rest_of_the_file_settles_what_a_cell_means(text, last):
    table = read_table(text, "t.csv")
    assert table.numbers(len(table.header) - 1).tolist() == last


def test_blank_cells_reach_the_caller_and_unused_columns_are_not_judged():
    table = read_table("x,u,remark\n1,,see 1.2.3\n2,n/a\n3,4,\n", "t.csv")
    assert [math.isnan(value) for value in table.numbers(1, blanks=True)] == [True, True, False]


def test_letter_case_tells_columns_apart_when_it_must():
    table = read_table("t,T\n1,2\n", "t.csv")
    assert (table.find("t"), table.find("T"), table.find("u")) == (0, 1, None)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=6))
def test_floats_round_trip(rows):
    file = io.StringIO()
    csv.writer(file).writerows([("x", "y"), *rows])
    table = read_table(file.getvalue(), "t.csv")
    assert list(zip(table.numbers(0), table.numbers(1), strict=True)) == rows


def test_rows_keep_their_lines_across_chunks():
    text = "x,y\n" + "1.25,2\n" * 50_000 + "3,oops\n"
    with pytest.raises(InputError, match="t.csv:50002:3"):
        read_table(text, "t.csv").numbers(1)
