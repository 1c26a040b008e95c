"""One table, saved as people really save it, always gives the same numbers."""

import csv
import gzip
import io

import numpy as np
import pytest
from data_helpers import csv_text, fed, prepare, request, warned, write
from hypothesis import given, settings
from hypothesis import strategies as st

from nnspec.config.data import Normalize
from nnspec.data.tables.numbers import read_number
from nnspec.errors import NnspecError

HEADER = ["kind", "mass_g", "depth", "place"]
ROWS = [
    [["cat", "dog"][n % 2], 3750 + 125 * n, round(1.25 * n - 4.5, 2), ["New York", "Köln"][n // 6]] for n in range(12)
]
EXPECTED = [[mass, depth, place == "Köln", place == "New York"] for _, mass, depth, place in ROWS]
CLEAN = csv_text([HEADER, *ROWS])
RAW = {"validation": 0.0, "normalize": Normalize("none")}


def respelt(separator=",", mass=str, depth=str, kind=str, place=str):
    return csv_text([HEADER] + [[kind(k), mass(m), depth(d), place(p)] for k, m, d, p in ROWS], separator)


def comma(number):
    return str(number).replace(".", ",")


def quoted(text):
    return f'"{text}"'


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": respelt(";"),
    "tabs": respelt("\t"),
    "bars": respelt("|"),
    "aligned spaces": respelt("    ", place=quoted),
    "spaces then a tab": respelt("  ", place=lambda text: "\t" + quoted(text)),
    "decimal commas": respelt(";", depth=comma),
    "quoted decimal commas": respelt(depth=lambda number: quoted(comma(number))),
    "thousands commas": respelt(mass=lambda number: f'"{number:,}"'),
    "thousands points": respelt(";", mass=lambda number: f"{number:,}".replace(",", "."), depth=comma),
    "thousands spaces": respelt(";", mass=lambda number: f"{number:,}".replace(",", "\xa0"), depth=comma),
    "units": respelt(mass="{} g".format),
    "currency": respelt(mass='"${:,.2f}"'.format),
    "exponents": respelt(mass="{:E}".format),
    "minus signs": respelt(depth=lambda number: str(number).replace("-", "\u2212")),
    "accountants' negatives": respelt(depth=lambda number: f"({-number})" if number < 0 else number),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\ndog", "\n\n   \n,,,\ndog") + "\n\n",
    "spaces round cells": respelt(" , ", place=quoted),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("place,", "place"),
    "title": "Pets of 2024\n\n" + CLEAN,
    "padded title": "Pets,,,\n,,,\n" + CLEAN,
    "comments": "# Exported: 2024-01-31\n# Source: a, b\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + respelt(";"),
    "groups above the header": "Details,Values,,\n" + CLEAN,
    "units below the header": CLEAN.replace("place\n", "place\n,g,mm,\n"),
    "totals": CLEAN + "Total,53250,28.5,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "R's row names": ",".join(HEADER) + "\n" + csv_text([f'"{n}"', *row] for n, row in enumerate(ROWS, 1)),
    "pandas' index": csv_text([["", *HEADER]] + [[n, *row] for n, row in enumerate(ROWS)]),
    "a column of one word": CLEAN.replace("\n", ",checked\n").replace("checked", "remarks", 1),
    "a column of serial dates": CLEAN.replace("\n", ",45321\n").replace("45321", "Birth date", 1),
    "header in capitals": CLEAN.replace("kind,mass_g", "KIND ,Mass G"),
    "one label in capitals": CLEAN.replace("dog", "DOG", 1),
    "one label with a period": CLEAN.replace("dog", "dog.", 1),
    "one decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "one no-break space": CLEAN.replace("New York", "New\xa0York", 1),
}


def assert_clean(dataset):
    x, y = fed(dataset.train)
    np.testing.assert_array_equal(x, np.float32(EXPECTED))
    assert y.tolist() == [0, 1] * 6
    assert dataset.preprocessing.targets["y"].classes == ("cat", "dog")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_everyday_spellings_give_the_clean_result(tmp_path, spelling):
    assert_clean(prepare(write(tmp_path / "t.csv", SPELLINGS[spelling]), target="kind", **RAW))


@pytest.mark.parametrize("spelling", ["title", "padded title", "groups above the header", "units below the header"])
def test_the_header_is_found_without_knowing_a_name(tmp_path, spelling):
    dataset = prepare(write(tmp_path / "t.csv", SPELLINGS[spelling]), target=1, **RAW)
    assert_clean(dataset)
    assert dataset.preprocessing.schema.columns == tuple(HEADER)
    assert warned(dataset, "skipped")


@pytest.mark.parametrize("spelling", ["clean", "decimal commas", "aligned spaces", "spaces then a tab"])
def test_no_header(tmp_path, spelling):
    assert_clean(prepare(write(tmp_path / "t.data", SPELLINGS[spelling].partition("\n")[2]), target=1, **RAW))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("e,x\np,x\ne,b\np,b\ne,x\n", 5),
        ("class,cap\ne,x\np,x\ne,b\np,b\ne,x\n", 5),
        ("0,1,2\n1,7,5\n0,2,9\n", 2),
        ("0,1,1\n1,7,5\n0,2,9\n", 3),
        ("kind,2020,2021\na,7,5\nb,2,9\n", 2),
        ("a,?,NA\na,7,5\nb,2,9\nb,1,1\n", 4),
    ],
)
def test_headers_that_look_like_data_and_the_reverse(tmp_path, text, rows):
    assert len(prepare(write(tmp_path / "t.csv", text), target=1, **RAW).train) == rows


def test_the_header_key_overrules(tmp_path):
    path = write(tmp_path / "t.csv", "0,1,2\n1,7,5\n0,2,9\n")
    assert len(prepare(path, target=1, header=False, **RAW).train) == 3
    assert len(prepare(write(path, "1,30,10\n1,7,5\n0,2,9\n"), target=1, header=True, **RAW).train) == 2


def test_one_column_with_decimal_commas(tmp_path):
    dataset = prepare(write(tmp_path / "t.csv", "heat\n1,5\n2,25\n3,5\n"), request("numbers", (1,)), window=1, **RAW)
    assert fed(dataset.train)[1].tolist() == [[2.25], [3.5]]


def test_gzip_parquet_and_capital_suffixes(tmp_path):
    arrow_csv, parquet = pytest.importorskip("pyarrow.csv"), pytest.importorskip("pyarrow.parquet")
    (tmp_path / "t.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    parquet.write_table(arrow_csv.read_csv(write(tmp_path / "t.csv", CLEAN)), tmp_path / "t[1].parquet")
    assert_clean(prepare(tmp_path / "t.CSV.gz", target="kind", **RAW))
    assert_clean(prepare(tmp_path / "t[1].parquet", target="kind", **RAW))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_name_the_key_that_reads_them(tmp_path, encoding):
    path = write(tmp_path / "t.csv", CLEAN, encoding)
    with pytest.raises(NnspecError, match=r"(?s)t\.csv is not UTF-8.*encoding ="):
        prepare(path, target="kind")
    assert_clean(prepare(path, target="kind", encoding=encoding, **RAW))


@pytest.mark.parametrize(("separator", "cell"), [(",", '"1,250"'), (";", "1,250"), (";", "1.250")])
def test_a_mark_that_could_be_either_is_an_error_until_it_is_settled(tmp_path, separator, cell):
    path = write(tmp_path / "t.csv", csv_text([["kind", "size"], ["a", 7], ["b", cell]], separator))
    with pytest.raises(NnspecError, match=r"line 3, column 'size'.*decimal mark or a thousands mark"):
        prepare(path, target="kind")
    for mark in ".,":
        assert fed(prepare(path, target="kind", decimal=mark, **RAW).train)[0][1] == (1.25 if mark in cell else 1250)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("kind,size\n", "header but no rows"),
        ("kind,Body Mass (g),Delta 15 N (o/oo)\n", "header but no rows"),
        (CLEAN + "cat,1\n", "line 14: this row has 2 cells, but others have 4"),
        (CLEAN.replace("New York", "New York, NY", 1), "line 2: this row has 5 cells"),
        (CLEAN.partition("\n")[2].replace("New York", "New York, NY", 1), "line 1: this row has 5 cells"),
        (CLEAN.replace("Köln", '"Köln', 1), "line 8: a quote is not closed"),
        (CLEAN.replace("kind", "sort"), "no column 'kind'.*\n.*'sort'"),
    ],
)
def test_broken_tables_are_named(tmp_path, text, message):
    with pytest.raises(NnspecError, match=message):
        prepare(write(tmp_path / "t.csv", text), target="kind")


def test_a_column_that_changes_far_down_the_file(tmp_path):
    rows = [["ab"[n % 2], n % 7, n % 5] for n in range(30_000)]
    rows[25_000][1], rows[29_000][2] = '"1,234.5"', "NA"
    x = fed(prepare(write(tmp_path / "t.csv", csv_text([["k", "a", "b"], *rows])), target="k", **RAW).train)[0]
    assert x[24_999:25_001, 0].tolist() == [24_999 % 7, 1234.5]
    assert np.flatnonzero(x[:, 2]).tolist() == [29_000]


@pytest.mark.parametrize("cell", ["1,2,3", "1.2.3", "12 34", "1e999", "inf", "-", ".", "3+", "<5", "2024-01-31", "1½"])
def test_what_is_not_a_number(cell):
    assert all(not (number := read_number(cell, mark)) or number.unit for mark in ".,")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6, width=32), st.sampled_from(['a "b"', "c,d;e", "f\ng"])), min_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("size", "kind"), *rows])
    path = write(tmp_path_factory.mktemp("written") / "t.csv", text.getvalue())
    dataset = prepare(path, target="kind", decimal=".", **RAW)
    x, y = fed(dataset.train)
    assert x[:, 0].tolist() == [size for size, _ in rows]
    assert dataset.preprocessing.targets["y"].labels[y.astype(int)].tolist() == [k.replace("\n", " ") for _, k in rows]


@pytest.mark.parametrize("odd", ["Zürich", " Zürich ", "Zu\u0308rich", "ZÜRICH", "Zürich."])
def test_a_column_of_one_word_is_left_out_however_it_is_spelt(tmp_path, odd):
    rows = [[*HEADER, "site"]] + [[*row, odd if n == 3 else "Zürich"] for n, row in enumerate(ROWS)]
    inputs, _ = fed(prepare(write(tmp_path / "table.csv", csv_text(rows)), target="kind", **RAW).train)
    np.testing.assert_array_equal(inputs, EXPECTED)
