"""Columns read straight from their library are the same as those read through narwhals."""

from itertools import combinations_with_replacement

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gpu_gbm as lgb
from gpu_gbm.data.inputs import direct, frames
from gpu_gbm.data.inputs.matrix import as_matrix, dense

INTEGERS = "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
NUMBERS = {  # with values that any narrower type would change
    **{name: np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name) for name in INTEGERS},
    **{name: np.array([0.1, np.nan, -np.inf], name) for name in ("float32", "float64")},
    "bool": np.array([True, False, True]),
}
TEXT = pa.array(["b", None, "a", "", "b", " a"])


def polars(table):
    return pytest.importorskip("polars").from_arrow(table)


FORMS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "polars": polars,
    "arrow": lambda table: table,
}


def numbers(name, rows):
    """The row after the last is null."""
    return pa.concat_arrays([pa.array(NUMBERS[name]), pa.nulls(1, name)]).take(rows)


def as_floats(column):
    return np.float64(column.values if column.table is None else column.table[column.values])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [[0, 1, 2], [3, 2, 0], [3]])
def test_columns_are_read_as_narwhals_reads_them(form, rows):
    columns = {name: numbers(name, rows) for name in NUMBERS}
    text = TEXT.take([*rows, 1, 5][-len(rows) :]), TEXT.take(rows)
    columns |= {f"text {n}": own for n, own in enumerate(text)}
    columns["codes"] = TEXT.dictionary_encode().take(rows)
    columns["order"] = columns["codes"].cast(pa.dictionary(pa.int8(), pa.string(), ordered=True))
    frame, names = frames.opened(FORMS[form](pa.table(columns)))
    read = zip(names, direct.read_columns(frame, range(len(names)), names), strict=True)
    read = {name: column for name, column in read if column}
    assert {"int8", "float64", "text 0", "codes"} <= read.keys()
    for name, column in read.items():
        expected = frames.read(nw.from_native(frame)[name])
        assert_array_equal(as_floats(column), as_floats(expected), name)
        assert repr(column.encoding) == repr(expected.encoding)


@pytest.mark.parametrize("form", ["polars", "arrow"])
@pytest.mark.parametrize("rows", [[0, 1, 2], [3, 2, 0]])
def test_one_array_holds_any_two_types_exactly(form, rows):
    converted = 0
    for pair in combinations_with_replacement(NUMBERS, 2):
        frame = FORMS[form](pa.table([numbers(name, rows) for name in pair], ["a", "b"]))
        if (values := direct.as_array(frame)) is not None:
            assert_array_equal(values, dense(as_matrix(frame)), str(pair))
            converted += 1
    assert converted >= 45


@pytest.mark.parametrize("form", FORMS)
def test_a_few_rows_are_matched_by_name(form):
    rng = np.random.default_rng(0)
    table = pa.table({"a": rng.integers(0, 9, 200), "b": rng.random(200), "c": rng.random(200)})
    values = table.to_pandas().to_numpy()
    booster = lgb.train({"verbose": -1}, lgb.Dataset(table, values @ [1, 5, -9]), 5)
    shuffled = pa.table({"other": rng.random(200), **{name: table[name] for name in "cab"}})
    assert_array_equal(booster.predict(FORMS[form](shuffled[:9])), booster.predict(values[:9]))
    with pytest.raises(lgb.InputError, match=r"lacks columns.*'b'"):
        booster.predict(FORMS[form](shuffled.drop_columns("b")))


def test_pandas_is_read_without_its_private_method(monkeypatch):
    frame = pa.table({"n": range(6), "text": TEXT, "codes": TEXT.dictionary_encode()}).to_pandas()
    expected = dense(as_matrix(frame))
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    assert_array_equal(dense(as_matrix(frame)), expected)
