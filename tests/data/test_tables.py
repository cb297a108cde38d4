import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jgscm import Setting, Table
from jgscm.data import Dataset

FRAME = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [3, 5, 9]})


@pytest.mark.parametrize(
    "source",
    [FRAME, FRAME.to_dict("list"), pa.table(FRAME), FRAME.to_records(index=False), FRAME.convert_dtypes()],
    ids=lambda source: type(source).__name__,
)
def test_all_holders_give_the_same_numbers(source):
    dataset = Dataset.of(source, ["b", "a"])
    assert dataset.numbers()[0].tolist() == [[3, 1], [5, 2], [9, 4]]


@pytest.mark.parametrize("source", [FRAME.to_numpy(), FRAME.to_numpy().tolist(), [[1, 3], [2, 5]]])
def test_an_array_is_one_table_with_numbered_columns(source):
    dataset = Dataset.of(source)
    assert (dataset.names, dataset.rows, len(dataset.settings)) == (("0", "1"), len(source), 1)


def test_settings_are_matched_by_name():
    dataset = Dataset.of(
        [(FRAME, []), (FRAME[["b", "a"]], ["a"]), (FRAME[["a"]], {"b": 7}), Setting(FRAME, "b", "soft")]
    )
    assert [setting.targets for setting in dataset.settings] == [(), ("a",), ("b",), ("b",)]
    assert [matrix[0].tolist() for matrix in dataset.numbers()] == [[1, 3], [1, 3], [1, 7], [1, 3]]
    assert dataset.rows == 12


@pytest.mark.parametrize("rows", [1, 2, 5, 1000])
def test_a_dose_may_be_measured_with_noise(rows):
    for cells in np.random.default_rng(0).normal(1 / 3, 0.1, (50, rows)):
        assert Setting({"a": cells, "b": np.full(rows, 0.333)}, {"a": 1 / 3, "b": 1 / 3}).targets == ("a", "b")


def test_categories_keep_their_names_even_if_unseen():
    table = Table({"x": pd.Series(pd.Categorical(["hi", "lo", "hi"], ["lo", "mid", "hi"]))})
    codes, categories = table.categories("x")
    assert (codes.tolist(), categories) == ([2, 0, 2], ("lo", "mid", "hi"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.assign(b=[1, None, 2]), "'b' is empty or NaN in 1 of 3 rows, first in row 1.*dropna"),
        (FRAME.assign(b=pd.array([1, None, 2], "Int64")), "'b' is empty"),
        (np.ma.masked_equal(FRAME.to_numpy(), 5), "'1' is empty"),
        (FRAME.assign(b=[1, np.inf, 2]), "'b' has the value inf"),
        (FRAME.assign(b=list("xyz")), "'b' holds text"),
        (FRAME.assign(b=[True, False, True]), "'b' holds text, truth values"),
        (FRAME.assign(b=pd.to_datetime(["2020"] * 3)), "'b' has the type"),
        (FRAME.set_axis(["a", "a"], axis=1), "2 columns named 'a'"),
        (FRAME[:0], "no rows"),
        ({"a": [1, 2], "b": [1]}, "'b' has 1 rows"),
        (np.zeros(3), r"shape \(3,\)"),
        ("data.csv", "data.csv.*read_table"),
        ([FRAME, FRAME], "Item 0"),
        ([(FRAME, None)], "Write \\[\\] for observational"),
        ([(FRAME, []), (FRAME[:0], ["a"])], "Setting 1: The table has no rows"),
        ([(FRAME.assign(a=1.0), {"a": 2.0})], r"holds 'a' at 2.0, but its column has \[1.0"),
        ([({"a": np.linspace(-1, 1, 30)}, {"a": 2})], "holds 'a' at 2"),
        ([({"a": ["low", "low"]}, {"a": "high"})], "holds 'a' at 'high'"),
        ([(FRAME, ["c"])], "'c' is not a column"),
        ([(FRAME, []), (FRAME[["a"]], [])], "'b' is in only one"),
    ],
)
def test_unusable_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        Dataset.of(data).numbers()
