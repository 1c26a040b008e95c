"""What columns become, in training and in predicting."""

import json

import numpy as np
import pytest
from data_helpers import csv_text, fed, prepare, request, stored, warned, write

from nnspec.config.data import Normalize
from nnspec.config.request import DataRequest, InputRequest, TargetRequest
from nnspec.data.dataset import differences
from nnspec.data.samples import encode
from nnspec.errors import NnspecError

RAW = {"validation": 0.0, "normalize": Normalize("none")}
HEADER = ["Id", "size", "colour", "fixed", "kind"]
ROWS = [[f"{n:03}", n * n + 0.5, ["red", "blue", "green"][n % 3], 7, "ab"[n >= 30]] for n in range(40)]


@pytest.fixture
def table(tmp_path):
    return lambda rows, name="t.csv": write(tmp_path / name, csv_text(rows))


@pytest.fixture
def pets(table):
    return table([HEADER, *ROWS], "pets.csv")


def test_scales_come_from_training_rows_only(pets):
    preprocessing = pytest.importorskip("sklearn.preprocessing")
    dataset = prepare(pets, target="kind", validation=0.25)
    rows = {name: [int(label) for label in dataset.labelled(name).labels] for name in ("train", "validation")}
    numbers = np.array([[row[1], row[3]] for row in ROWS])
    scaler = preprocessing.StandardScaler().fit(numbers[rows["train"]])
    for name, own in rows.items():
        x = fed(dataset.splits[name])[0]
        np.testing.assert_allclose(x[:, [0, 4]], scaler.transform(numbers[own]), atol=1e-6)
        assert x[:, 1:4].tolist() == [[ROWS[n][2] == colour for colour in ("blue", "green", "red")] for n in own]
    assert stored(dataset).inputs["x"].scale[4] == 1


def test_large_numbers_keep_their_differences(table):
    path = table([["at", "kind"]] + [[1.7e12 + step, "ab"[step % 2]] for step in (0, 1, 2, 5)])
    x = fed(prepare(path, target="kind", validation=0.0).train)[0]
    np.testing.assert_allclose(x[:, 0], (np.array([0, 1, 2, 5]) - 2) / np.std([0, 1, 2, 5]), atol=1e-3)


def test_normalize_unit_and_given(pets):
    unit = fed(prepare(pets, target="kind", validation=0.0, normalize=Normalize("unit")).train)[0]
    np.testing.assert_allclose(unit[:, 0], np.arange(40) ** 2 / 39**2, atol=1e-6)
    given = Normalize("standard", (0.5, 7), (2, 1))
    x = fed(prepare(pets, target="kind", drop="colour", validation=0.0, normalize=given).train)[0]
    assert x[3].tolist() == [4.5, 0]


def test_a_category_that_only_validation_has_is_all_zeros(pets, table):
    other = table([HEADER, [1, 2, "pink", 7, "b"], [2, 3, "RED", 7, "b"]])
    dataset = prepare(pets, target="kind", validation=other)
    x, y = fed(dataset.validation)
    assert x[:, 1:4].tolist() == [[0, 0, 0], [0, 0, 1]]
    assert y.tolist() == [1, 1]
    assert warned(dataset, "column 'colour': 1 row with a category that training did not see ('pink')")


def test_repeated_rows_are_counted(pets, table):
    dataset = prepare(pets, target="kind", validation=table([HEADER, *ROWS[:3], [9, 9, "red", 7, "a"]]))
    assert warned(dataset, "3 of the 4 validation rows repeat a training row")


@pytest.mark.parametrize("missing", ["", "NA", "n/a", "?", "NaN", " "])
def test_missing_values_are_filled_and_flagged(table, missing):
    rows = [["size", "colour", "kind"], [1, "red", "a"], [missing, missing, "b"], [5, "red", "b"], [99, "red", missing]]
    dataset = prepare(table(rows), target="kind", **RAW)
    assert fed(dataset.train)[0].tolist() == [[1, 0, 1, 0], [3, 1, 0, 1], [5, 0, 1, 0]]
    assert warned(dataset, "left out 1 row whose target is missing")


@pytest.mark.parametrize("row", [0, 17])
@pytest.mark.parametrize("cell", ["about 39", "#DIV/0!", "inf", "39kg"])
def test_a_stray_cell_among_numbers_is_an_error(table, cell, row):
    rows = [[n % 4, "ab"[n % 2]] for n in range(20)]
    rows[row][0] = cell
    path = table([["size", "kind"], *rows])
    with pytest.raises(NnspecError, match=f"t.csv, line {row + 2}, column 'size': '{cell}' is not a number"):
        prepare(path, target="kind")
    assert prepare(path, target="kind", categorical="size", **RAW).data_shapes.shapes == {"x": (5,)}


def test_a_column_that_is_largely_numbers_gets_a_warning(table):
    rows = [[size, "ab"[n % 2]] for n, size in enumerate([0, 1, 2, "3+"] * 4)]
    assert warned(prepare(table([["size", "kind"], *rows]), target="kind"), "line 5, column 'size': '3+' is not")


def test_ids_names_and_dates_are_left_out(table):
    header = ["n", "userId", "name", "day", "blank", "hour", "kind"]
    rows = [
        [n + 1, n * 7919 % 1000, f"pet {n}", f"2024-01-{n % 28 + 1:02}", "", n % 24, "ab"[n % 2]] for n in range(96)
    ]
    assert dict(prepare(table([header, *rows]), target="kind").columns) == {
        "n": "left out: row numbers or ids",
        "userId": "left out: row numbers or ids",
        "name": "left out: ids, names or free text",
        "day": "left out: dates",
        "blank": "left out: empty",
        "hour": "number",
        "kind": "target",
    }


def test_the_only_input_is_kept_though_it_counts(table):
    dataset = prepare(table([["x", "y"]] + [[n, 2 * n] for n in range(30)]), request("numbers", (1,)), **RAW)
    assert fed(dataset.train)[0][:, 0].tolist() == list(range(30))
    assert warned(dataset, "it is the last column, 'y'")


def test_categories_that_differ_in_case_stay_apart_where_both_are_common(table):
    rows = [[gene, "ab"[n % 2]] for n, gene in enumerate(["AaBb", "AABB", "aabb"] * 4)]
    dataset = prepare(table([["gene", "kind"], *rows]), target="kind", **RAW)
    assert fed(dataset.train)[0][:3].tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert warned(dataset, "kept apart")


def test_predicting_matches_columns_by_name(pets, table):
    dataset = prepare(pets, target="kind", validation=0.0)
    shuffled = table([["FIXED", "extra", "Colour", "id", "Size "]] + [[f, "x", c, i, s] for i, s, c, f, _ in ROWS])
    samples = encode(stored(dataset), shuffled)
    np.testing.assert_array_equal(fed(samples.split)[0], fed(dataset.train)[0])
    assert (samples.label_name, samples.labels[:2], samples.warnings) == ("id", ["000", "001"], ())
    with pytest.raises(NnspecError, match="has no column 'colour'"):
        encode(stored(dataset), table([["size", "fixed"], [1, 2]]))
    with pytest.raises(NnspecError, match="has no header"):
        encode(stored(dataset), table(ROWS))
    with pytest.raises(NnspecError, match="line 2, column 'size': 'big' is not a number"):
        encode(stored(dataset), table([HEADER, [1, "big", "red", 7, "a"]]))


def test_predicting_keeps_rows_that_evaluating_drops(pets, table):
    model = stored(prepare(pets, target="kind", **RAW))
    path = table([HEADER, [1, "", "red", 7, ""], [2, 4, "red", 7, "b"]])
    samples = encode(model, path)
    assert fed(samples.split)[0][:, 0].tolist() == [np.mean([row[1] for row in ROWS]), 4]
    assert warned(samples, "1 missing value, read as the training mean")
    assert fed(encode(model, path, targets=True).split)[1].tolist() == [1]
    with pytest.raises(NnspecError, match="line 2: the target 'kind' is 'c', but the classes are 'a', 'b'"):
        encode(model, table([HEADER, [2, 4, "red", 7, "c"]]), targets=True)


def test_without_a_header_the_target_may_be_left_out(table):
    model = stored(prepare(table([["a", 1, 2], ["b", 3, 5]]), target=1, **RAW))
    for row in ["a", 7, 9], [7, 9]:
        samples = encode(model, table([row], "new.csv"))
        assert fed(samples.split)[0].tolist() == [[7, 9]]
        assert warned(samples, "read as its 'column 2', 'column 3'") == (len(row) == 2)


@pytest.mark.parametrize(
    "values",
    [
        [4, "red", 7],
        [[4, "red", 7]],
        {"colour": "red", "size": 4, "fixed": 7},
        [{"colour": "red", "size": 4, "fixed": 7}],
        {"colour": ["red"], "size": [4], "fixed": [7]},
    ],
)
def test_values_for_a_table(pets, values):
    model = stored(prepare(pets, target="kind", **RAW))
    assert fed(encode(model, values).split)[0].tolist() == [[4, 0, 0, 1, 7]]
    assert fed(encode(model, values, ["b"]).split)[1].tolist() == [1]


def test_numbers_as_categories_match_however_they_are_written(table):
    path = table([["zone", "kind"], [1, "a"], [2, "b"], [10, "b"]])
    model = stored(prepare(path, target="kind", categorical="zone", **RAW))
    assert fed(encode(model, table([["zone"], ["10.0"], ["02"]])).split)[0].tolist() == [[0, 0, 1], [0, 1, 0]]


def test_a_numeric_target_is_standardised_and_given_back_in_its_units(pets):
    dataset = prepare(pets, request("numbers", (1,), standardize=True), target="size", validation=0.0)
    y = fed(dataset.train)[1]
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1], atol=1e-6)
    np.testing.assert_allclose(stored(dataset).targets["y"].decode(y)[:, 0], [row[1] for row in ROWS], atol=1e-3)


def test_a_table_of_pixels_is_scaled_by_channel(table):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 4)) * [1, 1, 1, 0]
    path = table([["label", *"abcd"]] + [[n % 2, *row] for n, row in enumerate(pixels)])
    x = fed(prepare(path, request(shape=(1, 2, 2)), target="label", validation=0.0).train)[0]
    np.testing.assert_allclose(x, ((pixels - pixels.mean()) / pixels.std()).reshape(12, 1, 2, 2), atol=1e-6)


def test_a_declared_width_that_differs_is_an_error(pets):
    with pytest.raises(NnspecError, match=r"3 input columns give \[5\].*but input 'x' is \[3\]"):
        prepare(pets, request(shape=(3,)), target="kind")


def test_several_inputs_and_outputs(pets):
    outputs = (TargetRequest("amount", "numbers", (1,)), TargetRequest("kind", "classes", (2,)))
    dataset = prepare(
        pets, DataRequest((InputRequest("rest"), InputRequest("colour")), outputs), target=("kind", "size"), **RAW
    )
    assert [array[31].tolist() for array in fed(dataset.train)] == [[7], [1, 0, 0], [961.5], 1]
    assert list(stored(dataset).inputs) == ["rest", "colour"]


def test_an_autoencoder_of_a_table(pets):
    keys = {"target_is_input": True, "drop": "kind", "validation": 0.0}
    x, y = fed(prepare(pets, request("numbers", (5,), standardize=True), **keys).train)
    np.testing.assert_allclose(y, x, atol=1e-6)
    x, y = fed(prepare(pets, request("binary", (5,)), **keys).train)
    np.testing.assert_allclose(y, x, atol=1e-6)
    np.testing.assert_allclose([y.min(), y.max()], [0, 1], atol=1e-6)


def test_an_earlier_models_columns_scales_and_classes_come_along(pets, table):
    earlier = prepare(pets, request(output=(2,)), target="kind", validation=0.0)
    few = table([HEADER, *ROWS[30:32]])
    later = prepare(few, request(output=(2,)), inherited=stored(earlier), target="kind", validation=0.0)
    for own, before in zip(fed(later.train), fed(earlier.train)):
        np.testing.assert_array_equal(own, before[30:32])


def test_the_record_holds_no_path_and_no_row(pets):
    record = json.dumps(prepare(pets, target="kind").preprocessing.to_json())
    assert not any(text in record for text in ("pets", pets.parent.name, '"017"', "289.5"))


def test_the_fingerprint_names_what_differs(pets, table):
    before = prepare(pets, target="kind", validation=0.0).fingerprint

    def changes(rows, **keys):
        return differences(before, prepare(table([HEADER, *rows]), target="kind", validation=0.0, **keys).fingerprint)

    assert changes(ROWS) == []
    assert changes(ROWS[1:]) == ["train samples: 40 before, 39 now"]
    assert changes([ROWS[1], ROWS[0], *ROWS[2:]]) == ["the train values differ"]
    assert changes(ROWS, drop="fixed") == ["input columns: 'size', 'colour', 'fixed' before, 'size', 'colour' now"]
