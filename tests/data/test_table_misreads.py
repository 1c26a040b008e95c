"""Columns that are easily misread, leaks that flatter the score, and what a model gives away."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from data_helpers import csv_text, fed, prepare, request, stored, warned, write

from nnspec.config.data import Normalize
from nnspec.config.request import DataRequest, InputRequest, TargetRequest
from nnspec.data.samples import encode
from nnspec.errors import NnspecError

RAW = {"validation": 0.0, "normalize": Normalize("none")}
NUMBER = request("numbers", (1,))


@pytest.fixture
def table(tmp_path):
    def write_columns(file="t.csv", **columns):
        return write(tmp_path / file, csv_text([list(columns), *zip(*columns.values())]))

    return write_columns


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("spelling", [("False", "True"), ("FALSE", "TRUE"), ("no", "yes"), ("N", "Y"), (0, 1)])
def test_booleans_match_however_they_are_given(table, spelling):
    dataset = prepare(table(member=spelling * 3, x=[0.5, 2.5] * 3, y=spelling * 3), **RAW)
    x = fed(dataset.train)[0]
    for no, yes in (False, True), (0, 1), (0.0, 1.0), ("false", "true"), (np.False_, np.True_):
        for values in [[no, 0.5], [yes, 2.5]], {"member": np.array([no, yes]), "x": [0.5, 2.5]}:
            samples = encode(stored(dataset), values, [no, yes])
            assert [array.tolist() for array in fed(samples.split)] == [x[:2].tolist(), [0, 1]]
        path = table("new.csv", member=[no, yes], x=[0.5, 2.5], y=[no, yes])
        assert [a.tolist() for a in fed(encode(stored(dataset), path, targets=True).split)] == [x[:2].tolist(), [0, 1]]


def test_booleans_spelt_in_several_ways_are_two_values(table):
    dataset = prepare(table(member=["True", "TRUE", "1", "False", "FALSE", "0"] * 2, y="ab" * 6), **RAW)
    assert fed(dataset.train)[0][:6, 0].tolist() in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])
    assert dataset.data_shapes.shapes == {"x": (2,)}


def test_boolean_targets_are_ones_and_zeros(table):
    path = table(x=[0.5, 2.5], p=["True", "False"], q=["no", "no"])
    assert fed(prepare(path, request("binary", (2,)), target=("p", "q"), **RAW).train)[1].tolist() == [[1, 0], [0, 0]]


def test_a_letter_is_no_boolean(table):
    model = stored(prepare(table(sex="FM" * 2, y="ab" * 2), **RAW))
    assert warned(encode(model, {"sex": [0]}), "did not see")


@pytest.mark.parametrize("code", [-9999, -999, -200, -999.9, "-9999.00", 9999, 99999, -32768, -3.4e38])
def test_a_code_for_missing_reads_like_an_empty_cell(table, random, code):
    values, gaps = random.normal(20, 5, (3, 200)).round(1), random.random((3, 200)) < 0.1
    gaps[1, :100] = False

    def written(name, marker, rows):
        a, b, y = ([marker if gap else value for value, gap in zip(*own)][rows] for own in zip(values, gaps))
        return table(name, a=a, b=b, y=y)

    coded, blank = (prepare(written("t.csv", marker, slice(100)), NUMBER) for marker in (code, ""))
    assert coded.fingerprint == blank.fingerprint
    assert warned(coded, "as a missing value in 'a', 'y'")
    new = [
        fed(encode(stored(dataset), written("new.csv", marker, slice(100, None)), targets=True).split)
        for dataset, marker in ((coded, code), (blank, ""))
    ]
    np.testing.assert_equal(*new)


@pytest.mark.parametrize(
    "values",
    [
        [-200, -200, *range(-190, 900, 13)],
        [-999, *range(-900, 5000, 71)],
        [999, 999, *range(5, 900, 11)],
        [99, 99, *range(18, 90, 3)],
        [0, 999] * 10,
    ],
)
def test_real_values_that_look_like_codes_stay(table, values):
    dataset = prepare(table(x=np.repeat(values, 2), y=np.repeat(values, 2)), NUMBER, **RAW)
    assert [array[::2, 0].tolist() for array in fed(dataset.train)] == [values, values]


def test_a_doubtful_code_in_the_target_asks_for_the_key(table):
    path = table(x=np.arange(40) / 3, y=[-200, -200, *np.arange(38) * 20.5])
    with pytest.raises(NnspecError, match=r"(?s)column 'y': -200 lies apart.*missing ="):
        prepare(path, NUMBER)
    assert len(prepare(path, NUMBER, missing=(-200.0,), **RAW).train) == 38
    assert len(prepare(path, NUMBER, missing=(), **RAW).train) == 40


def test_the_missing_key_takes_words_and_numbers(table):
    path = table(x=[1, "Unknown", -1, "NA", 3], colour=["red", "unknown", "NA", "red", "red"], y="ababa")
    x = fed(prepare(path, missing=("unknown", -1.0), **RAW).train)[0]
    assert x.tolist() == [[1, 0, 0, 1, 0], [2, 1, 0, 0, 1], [2, 1, 1, 0, 0], [2, 1, 0, 1, 0], [3, 0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("words", "count"),
    [("NA EU AS", 3), ("NA APAC EMEA", 3), ("Na Ca K", 3), ("NA M F", 2), ("NA YES NO", 2), ("NA MALE FEMALE", 2)],
)
def test_na_is_a_class_among_names_like_it(table, words, count):
    path = table(x=np.arange(9) / 2, y=words.split() * 3)
    dataset = prepare(path, **RAW)
    assert len(dataset.preprocessing.targets["y"].classes) == count
    only_na = table("new.csv", x=[1.5, 2.5], y=words.split()[::2])
    assert len(encode(stored(dataset), only_na, targets=True).split) == count - 1


@pytest.mark.parametrize("base", [10**17, -(10**17), 2**53, 10**19])
def test_long_labels_stay_apart(table, base):
    labels = [1] * 2000 + [base, base + 1]
    dataset = prepare(table(x=np.arange(2002) / 3, y=labels), **RAW)
    assert dataset.preprocessing.targets["y"].labels[fed(dataset.train)[1].astype(int)].tolist() == labels


@pytest.mark.parametrize(
    "words", [["1Fam"] * 19 + ["2fmCon"], ["1Fam"] * 18 + ["Duplex", "2fmCon"], ["4WD"] * 19 + ["FWD"]]
)
def test_names_that_start_with_a_digit_are_categories(table, words):
    dataset = prepare(table(building=words, y="ab" * 10), target="y", **RAW)
    assert dataset.preprocessing.schema.features[0].categories == tuple(sorted(set(words)))
    assert not dataset.warnings


def test_values_far_outside_the_training_range_are_named(table, random):
    model = stored(prepare(table(area=random.uniform(40, 200, 99), y=random.random(99)), NUMBER))
    (warning,) = encode(model, {"area": [90, 900000, -999, 250]}).warnings
    assert warning.endswith("900000 in row 2, -999 in row 3")
    assert not encode(model, {"area": [20, 250]}).warnings


@pytest.mark.parametrize(("name", "share"), [("No", 0.02), ("n", 0.8), ("Zeile", 0.2), ("__index_level_0__", 0.5)])
def test_row_numbers_are_left_out_when_shuffled_and_thinned(table, random, name, share):
    numbers = random.permutation(int(300 / share))[:300]
    path = table(**{name: numbers}, x=random.random(300), y=numbers > 150 / share)
    assert dict(prepare(path).columns)[name].startswith("left out")
    assert dict(prepare(path, numeric=(name,)).columns)[name] == "number"


def test_whole_numbers_that_measure_something_are_kept(table, random):
    columns = {
        "income": random.choice(10**6, 300, False),
        "age": random.integers(18, 90, 300),
        "rpm": np.arange(300) * 5,
    }
    assert {how for _, how in prepare(table(**columns, y="ab" * 150)).columns} == {"number", "target"}


def _sides(dataset, ids):
    return [{ids[round(x)] for x in fed(dataset.splits[name])[0][:, 0] - 0.25} for name in ("train", "validation")]


@pytest.mark.parametrize(
    ("name", "form", "keys"),
    [
        ("subject_id", "{}", {}),
        ("Patient", "P{:03}", {}),
        ("recording", "r{}", {}),
        ("hospitalId", "{}", {"drop": "hospitalId"}),
        ("contact", "a{}@example.org", {}),
        ("batch", "{}", {"group": ("batch",)}),
    ],
)
def test_a_subject_stays_on_one_side(table, random, name, form, keys):
    ids = random.permutation(np.repeat(np.arange(40), 6))
    path = table(at=np.arange(240) + 0.25, **{name: map(form.format, ids)}, y=ids % 2)
    dataset = prepare(path, normalize=Normalize("none"), **keys)
    train, validation = _sides(dataset, ids)
    assert len(validation) == 4 and not train & validation
    assert dataset.data_shapes.shapes == {"x": (1,)}
    assert set.intersection(*_sides(prepare(path, normalize=Normalize("none"), drop=name, group=()), ids))


def test_ids_of_things_stay_inputs(table, random):
    path = table(shop_id=random.integers(30, size=300), user=random.integers(30, size=300), y=random.random(300))
    inputs = (InputRequest("user", (1,), 30), InputRequest("rest"))
    dataset = prepare(path, DataRequest(inputs, (TargetRequest("y", "numbers", (1,)),)))
    assert [feature.column for feature in dataset.preprocessing.schema.features] == ["user", "shop_id"]
    assert warned(dataset, 'group = "shop_id"')


def test_an_earlier_model_reads_its_table_as_it_did(table, random):
    ids = np.repeat(np.arange(40), 6)
    path = table(x=np.where(ids % 9, random.random(240), -9999), subject=ids, y=ids % 2)
    before = prepare(path, missing=(), group=(), numeric=("subject",))
    earlier = replace(stored(before), schema=replace(before.preprocessing.schema, missing=()))
    assert prepare(path, inherited=earlier).fingerprint == before.fingerprint != prepare(path).fingerprint


@pytest.mark.parametrize("copy", ["flag", "word", "score", "gaps"])
def test_a_copy_of_a_class_is_named(table, random, copy):
    score = random.normal(size=200)
    left = score > 0.5
    copies = {
        "flag": 1 * left,
        "word": np.where(left, "gone", "here"),
        "score": score,
        "gaps": np.where(left, score, np.nan),
    }
    dataset = prepare(table(a=score + random.normal(0, 0.3, 200), copy=copies[copy], y=left))
    assert ["'copy'" in warning for warning in dataset.warnings if "gives the target away" in warning] == [True]


def test_a_copy_of_a_number_is_named(table, random):
    price = random.lognormal(size=200)
    dataset = prepare(table(a=price + random.normal(0, 0.2, 200), log=np.log(price).round(2), y=price), NUMBER)
    assert ["'log'" in warning for warning in dataset.warnings if "gives the target away" in warning] == [True]


@pytest.mark.parametrize(
    ("name", "form", "people"),
    [
        ("note", "person{}@example.org", 170),
        ("note", "person{}@example.org", 4),
        ("note", "+1 555 010 {:04}", 20),
        ("note", "{} Person Street", 20),
        ("owner", "Person {}x", 170),
        ("Last name", "Person{}x", 20),
    ],
)
def test_people_do_not_reach_the_model(table, name, form, people):
    path = table(a=np.arange(360) / 7, **{name: (form.format(n % people + 1) for n in range(360))}, y="abc" * 120)
    record = json.dumps(prepare(path).preprocessing.to_json())
    assert not any(form.format(n + 1) in record for n in range(people))


def test_rare_values_among_many_do_not_reach_the_model(table):
    towns = [f"town {'x' * n}" for n in range(25)] * 8 + ["Ann Lee", "a@example.org", "a@example.org", "a@example.org"]
    dataset = prepare(table(town=towns, y="ab" * 102), **RAW)
    assert set(dataset.preprocessing.schema.features[0].categories) == set(map(str.strip, towns[:25]))


def test_a_very_wide_one_hot_input_is_announced_once(table, caplog, monkeypatch):
    monkeypatch.setattr("nnspec.data.tables.features._SLOW_VALUES", 1000)
    monkeypatch.setattr("nnspec.data.tables.features.log", logging.getLogger("announcements"))
    with caplog.at_level("INFO", "announcements"):
        prepare(table(town=[letter + "x" for letter in "abcdefghijklmno" * 8], y="ab" * 60))
    assert caplog.text.count("15 inputs for each of 120 rows") == 1


def test_rows_that_differ_only_in_a_name_are_no_repeats(table):
    names = [f"{'x' * n}y" for n in range(40)]
    assert not warned(prepare(table(name=names, sex="FM" * 20, y="ab" * 20)), "repeat")
    assert not warned(prepare(table(ticket_id=range(40), sex="FM" * 20, y="ab" * 20)), "repeat")
    assert warned(prepare(table(index=range(40), sex="FM" * 20, y="ab" * 20)), "repeat")


@pytest.mark.parametrize("row", [0, 7, 19])
@pytest.mark.parametrize("cell", ['"so it began', '"', '"Hi" she said', "z" * 200_000], ids=len)
def test_odd_cells_in_a_file_with_tabs(tmp_path, cell, row):
    rows = [["ab"[n % 2], n / 4, cell if n == row else '"quoted"'] for n in range(20)]
    dataset = prepare(write(tmp_path / "t.tsv", csv_text([["y", "x", "note"], *rows], "\t")), target="y", **RAW)
    assert fed(dataset.train)[0][:, 0].tolist() == [n / 4 for n in range(20)]
    assert set(dataset.preprocessing.schema.features[1].categories) == {cell, "quoted"}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("measure,level,flow\nsite,weir,weir\nday,,\n", ("day", "level", "flow")),
        (",level,level\n,101,102\nday,,\n", ("day", "level 101", "level 102")),
    ],
)
def test_a_header_of_several_levels(tmp_path, header, names):
    rows = csv_text([f"2024-01-{n + 1:02}", n / 2, n / 4] for n in range(9))
    dataset = prepare(write(tmp_path / "t.csv", header + rows), NUMBER, **RAW)
    assert (dataset.preprocessing.schema.columns, len(dataset.train)) == (names, 9)


def test_parquet_columns_keep_their_types(tmp_path, random):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    vectors, labels = random.random((6, 3)).round(2), [10**17, 10**17 + 1] * 3
    columns = {
        "vector": [*vectors[:5].tolist(), None],
        "point": [{"x": n / 2} for n in range(6)],
        "small": np.full(6, 0.1, np.float32),
        "y": labels,
        "code": [5, 5, 5, 7, 7, 7],
        "__index_level_1__": [0, 0, 0, 1, 1, 1],
    }
    index = {"pandas": json.dumps({"index_columns": ["code", "__index_level_1__"]})}
    parquet.write_table(arrow.table(columns, metadata=index), tmp_path / "t.parquet")
    dataset = prepare(tmp_path / "t.parquet", **RAW)
    features = dataset.preprocessing.schema.features
    assert [feature.column for feature in features] == ["vector[0]", "vector[1]", "vector[2]", "point.x", "small"]
    x, y = fed(dataset.train)
    np.testing.assert_array_equal(x[:5, :6:2], np.float32(vectors[:5]))
    assert dataset.preprocessing.targets["y"].labels[y.astype(int)].tolist() == labels
    values = {"vector": vectors[:5].tolist(), "point.x": np.arange(5) / 2, "small": [0.1] * 5}
    np.testing.assert_array_equal(fed(encode(stored(dataset), values).split)[0], x[:5])


def test_parquet_without_its_extra_or_damaged(tmp_path, monkeypatch):
    path = write(tmp_path / "t.parquet", "a,b\n1,2\n")
    pytest.importorskip("pyarrow")
    with pytest.raises(NnspecError, match="as Parquet"):
        prepare(path)
    monkeypatch.setattr("nnspec.extras.find_spec", lambda module: None)
    with pytest.raises(NnspecError, match=r"\[parquet\]"):
        prepare(path)
