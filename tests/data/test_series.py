"""Windows over a table, in order of time."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from data_helpers import csv_text, fed, prepare, request, stored, warned, write

from nnspec.config.data import Normalize
from nnspec.data.samples import encode
from nnspec.data.tables.dates import read_date
from nnspec.errors import NnspecError

DAYS = [date(2024, 1, 1) + timedelta(n) for n in range(40)]


@pytest.fixture
def series(tmp_path):
    def open_series(times, values=None, order=slice(None), name="day", **keys):
        values = values or [n + 0.5 for n in range(len(times))]
        path = write(tmp_path / "s.csv", csv_text([[name, "sales"], *list(zip(times, values))[order]]))
        keys = {"window": 3, "validation": 0.0, "normalize": Normalize("none")} | keys
        return prepare(path, request("numbers", (1,)), target="sales", **keys), path

    return open_series


def test_no_window_crosses_the_cut(series):
    dataset, _ = series(DAYS, horizon=2, validation=0.25)
    for split, first, count in (dataset.train, 0, 26), (dataset.validation, 30, 6):
        x, y = fed(split)
        assert x[..., 0].tolist() == [[n + 0.5, n + 1.5, n + 2.5] for n in range(first, first + count)]
        assert y[:, 0].tolist() == [n + 4.5 for n in range(first, first + count)]


def test_the_scale_comes_from_before_the_cut(series):
    dataset, _ = series(DAYS, validation=0.25, normalize=None)
    assert dataset.preprocessing.inputs["x"].scale == pytest.approx((1 / np.arange(30).std(),))


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", '"%B %d, %Y"'])
def test_dates_order_the_rows(series, pattern):
    dataset, _ = series([day.strftime(pattern) for day in DAYS], order=slice(None, None, -1))
    assert fed(dataset.train)[1][:, 0].tolist() == [n + 0.5 for n in range(3, 40)]
    assert dataset.data_shapes.shapes == {"x": (3, 1)}


@pytest.mark.parametrize("name", ["year", "step"])
def test_so_do_years_and_row_numbers(series, name):
    dataset, path = series(range(1990, 2020), order=slice(None, None, -1), name=name)
    assert fed(dataset.train)[0][0].tolist() == [[0.5], [1.5], [2.5]]
    assert encode(stored(dataset), path).labels[-2:] == ["2019", "2020"]


@pytest.mark.parametrize(("name", "numbers"), [("rank", [n * 7 % 30 for n in range(30)]), ("index", range(30, 0, -1))])
def test_other_numbers_do_not(series, name, numbers):
    assert fed(series(numbers, name=name)[0].train)[0][0].tolist() == [[0.5], [1.5], [2.5]]


@pytest.mark.parametrize(
    "cell", ["2024-01-31T18:30:00Z", "2024-02-01 00:00+05:30", "1/31/2024 6:30 PM", "2024/01/31 13:30:00-0500"]
)
def test_times_of_day_and_offsets(cell):
    assert read_date(cell, day_first=False) == datetime(2024, 1, 31, 18, 30, tzinfo=UTC).timestamp()


def test_an_ambiguous_date_is_an_error_only_where_it_matters(series):
    assert len(series([f"01/{month:02}/2024" for month in range(1, 7)])[0].train) == 3
    times = ["01/02/2024", "02/01/2024", "03/01/2024", "04/01/2024"]
    with pytest.raises(NnspecError, match=r"line 2, column 'day': '01/02/2024' may have the day or the month first"):
        series(times)
    assert fed(series(times, dates="day_first")[0].train)[1] == 0.5
    assert fed(series(times, dates="month_first")[0].train)[1] == 3.5


@pytest.mark.parametrize(("cell", "message"), [("soon", "is not a date"), ("", "is missing")])
def test_a_row_without_a_date_is_named(series, cell, message):
    with pytest.raises(NnspecError, match=f"line 22, column 'day': '{cell}' {message}"):
        series([*DAYS[:20], cell])


def test_a_missing_value_is_filled_as_an_input_and_dropped_as_a_target(series):
    dataset, _ = series(DAYS[:6], [1, 2, 4, "NA", 5, 8])
    x, y = fed(dataset.train)
    assert x[0].tolist() == [[2, 0], [4, 0], [4, 1]]
    assert y.tolist() == [[5], [8]]
    assert warned(dataset, "1 row whose target is missing")


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (DAYS[:5], "2024-01-06"),
        (["2023-09", "2023-10", "2023-11", "2023-12"], "2024-01-01"),
        (["2023-10-31", "2023-11-30", "2023-12-31", "2024-01-31"], "2024-02-29"),
        ([f"2024-01-01 {hour}:00" for hour in range(20, 24)], "2024-01-02 00:00:00"),
        ([DAYS[n] for n in (0, 1, 2, 9)], "2024-01-10 +1"),
    ],
)
def test_predicting_goes_one_row_past_the_end(series, times, following):
    dataset, path = series(times)
    samples = encode(stored(dataset), path)
    assert samples.labels == [*map(str, times[3:]), following]
    assert fed(samples.split)[0][-1, :, 0].tolist() == [len(times) - back for back in (2.5, 1.5, 0.5)]


def test_values_for_a_series(series):
    model = stored(series(DAYS)[0])
    for values in [1, 2, 3], [[1], [2], [3]], [[1, 2, 3]], {"sales": [1, 2, 3]}, np.array([[[1.0], [2], [3]]]):
        assert fed(encode(model, values).split)[0].tolist() == [[[1], [2], [3]]]


def test_too_few_rows(series):
    with pytest.raises(NnspecError, match="has 3 rows, but a window of 3 and a horizon of 1 need 4"):
        series(DAYS[:3])
