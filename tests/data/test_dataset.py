"""The forms of input that a Dataset takes, what it caches, and what it refuses."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.matrix import as_matrix, dense
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params
from tests.support.binning_oracle import codes_of, contents, table_of, values_of

DATA = np.random.default_rng(0).integers(0, 40, (120, 3)).astype(np.float64)
LABEL = DATA[:, 0] / 2
NAMES = ["a", "b", "c d"]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


FORMS = {
    "int8": lambda data: data.astype(np.int8),
    "uint64": lambda data: data.astype(np.uint64),
    "float16": lambda data: data.astype(np.float16),
    "longdouble": lambda data: data.astype(np.longdouble),
    "big-endian": lambda data: data.astype(">f4"),
    "object": lambda data: data.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda data: np.repeat(data[::-1], 2, axis=1)[::-1, ::2],
    "np.matrix": lambda data: data.view(np.matrix),
    "lists": lambda data: data.tolist(),
    "dlpack": OnlyDlpack,
    "frame": pd.DataFrame,
    "mixed frame": lambda data: pd.DataFrame(data).astype({0: "int16", 1: "float32"}),
    "nullable frame": lambda data: pd.DataFrame(data).astype({0: "Int32", 1: "double[pyarrow]"}),
}
DEVICE_FORMS = {
    "cupy": lambda data: data,
    "float16": lambda data: data.astype(np.float16),
    "strided": lambda data: data[::-1].copy(order="F")[::-1],
    "dlpack": OnlyDlpack,
}


def table_from(backend, data, label=LABEL, **params):
    return (
        Dataset(data, label)
        ._builder()
        .table(backend, Params.parse({"subsample_for_bin": 90} | params))
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(backend, form):
    expected = contents(backend, table_from(backend, DATA))
    assert contents(backend, table_from(backend, FORMS[form](DATA))) == expected


@pytest.mark.parametrize("form", DEVICE_FORMS)
def test_every_device_form_gives_the_same_table(backend, cupy, form):
    data, label = (DEVICE_FORMS[form](cupy.asarray(array)) for array in (DATA, LABEL))
    assert as_matrix(data).device_index == 0
    table = table_from(backend, data, label)
    assert contents(backend, table) == contents(backend, table_from(backend, DATA))
    assert np.array_equal(backend.to_host(table.label), LABEL)


def test_booleans_are_numbers(backend):
    expected = contents(backend, table_of(backend, (DATA > 9).astype(float)))
    assert contents(backend, table_of(backend, DATA > 9)) == expected


def test_masks_none_and_na_are_missing():
    expected = np.array([[1, np.nan], [np.nan, 4]])
    masked = np.ma.masked_equal([[1, 0], [0, 4]], 0)
    for data in masked, [[1, None], [None, 4]], pd.DataFrame(expected).astype("Int8"):
        np.testing.assert_array_equal(dense(as_matrix(data)), expected)


def test_input_is_not_copied():
    frame = pd.DataFrame(DATA, columns=NAMES, copy=False)
    for data in DATA, DATA[::2], frame, OnlyDlpack(DATA), np.ma.array(DATA):
        assert np.shares_memory(as_matrix(data).values, DATA)
    assert as_matrix(frame).names == NAMES
    assert as_matrix(pd.DataFrame(DATA)).names is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": {"a": [1]}}, "not dict"),
        ({"data": LABEL}, r"2 dimensions.*\(120,\)"),
        ({"data": DATA[:0]}, "empty"),
        ({"data": [[1, 2], [3]]}, "cannot be read"),
        ({"data": DATA.astype(str)}, "not text"),
        ({"data": DATA.astype(complex)}, "not complex128"),
        ({"data": pd.DataFrame({"n": [1], "tags": [["a"]]})}, "Column 'tags'"),
        ({"label": None}, "no label"),
        ({"label": LABEL[1:]}, "119 values.*120 rows"),
        ({"label": DATA[:, :, None]}, "one number per row"),
        ({"label": pd.Series(["yes"] * 120)}, "label cannot be read"),
        ({"label": pd.Series([1, None] * 60, dtype="Int8")}, "label of row 1 is nan"),
        ({"weight": np.zeros(120)}, "Every weight is zero"),
        ({"feature_name": ["a", "b"]}, "2 feature names for 3 columns"),
        ({"feature_name": ["a", "b", "a"]}, "'a' is used twice"),
        ({"categorical_feature": [3]}, "columns are 0 to 2"),
        ({"categorical_feature": ["z"]}, "'z', which names no column"),
        ({"categorical_feature": [True]}, "numbers or names"),
        ({"categorical_feature": 1}, "'auto' or a list"),
        ({"reference": DATA}, "must be a Dataset"),
        ({"group": [100, 19]}, "add up to 119.*120 rows"),
        ({"group": [121, -1]}, "group of query 1 is -1"),
        ({"group": [60.5, 59.5]}, "query 0 is 60.5"),
        ({"init_score": LABEL[1:]}, "119 values.*120 rows"),
        ({"init_score": DATA}, "3 values per row, but the model has 1 for each"),
        ({"init_score": np.where(DATA[0, 2] == DATA, np.nan, 0)}, "init_score of row 0 is nan"),
        ({"position": [0, 1]}, "2 values.*120 rows"),
        ({"position": np.full(120, np.nan)}, "position of row 0 is nan"),
    ],
)
def test_bad_input_names_its_cause(cpu, arguments, message):
    with pytest.raises(InputError, match=message):
        Dataset(**{"data": DATA, "label": LABEL} | arguments)._builder().table(cpu, Params())


@pytest.mark.parametrize(
    ("what", "value"), [("label", np.nan), ("label", -np.inf), ("weight", np.inf), ("weight", -1)]
)
def test_the_first_bad_row_is_named(backend, what, value):
    vector = np.ones(120)
    vector[[7, 50]] = value
    dataset = Dataset(DATA, **{"label": LABEL, what: backend.to_device(vector)})
    with pytest.raises(InputError, match=f"{what} of row 7 is {value}"):
        dataset._builder().table(backend, Params())


def test_the_table_shares_no_vector_with_the_user(backend):
    label, weight = backend.to_device(LABEL.copy()), np.ones((120, 1), ">i2")
    dataset = Dataset(DATA, label, weight=weight)
    dataset._builder().table(backend, Params())
    label[:], weight[:], dataset.get_label()[:] = 5, 6, 7
    table = dataset._builder().table(backend, Params())
    assert np.array_equal(backend.to_host(table.label), LABEL)
    assert backend.to_host(table.weight).tolist() == [1.0] * 120
    assert table.weight.dtype == dataset.get_weight().dtype == np.float64


def test_only_what_affects_bins_makes_new_ones(backend):
    dataset = Dataset(DATA, LABEL)
    first = dataset._builder().table(backend, Params())
    dataset.set_label(-LABEL).set_weight(np.full(120, 2))
    second = dataset._builder().table(backend, Params.parse({"min_data_in_leaf": 1, "seed": 4}))
    assert second.bins is first.bins
    assert second.data.narrow is first.data.narrow
    assert np.array_equal(backend.to_host(second.label), -LABEL)

    for change in {"max_bin": 5}, {"min_data_in_bin": 9}, {"cat_feature": [1]}, {}:
        table = dataset._builder().table(backend, Params.parse(change))
        assert contents(backend, table) == contents(backend, table_of(backend, DATA, **change))
    assert dataset.set_weight(LABEL > 10)._builder().table(backend, Params()).bins.lowest[0] == 21


def test_codes_move_between_devices(cpu, cuda, cupy):
    dataset = Dataset(DATA, LABEL, free_raw_data=True)
    first = dataset._builder().table(cpu, Params())
    for backend in cuda, cpu:
        table = dataset._builder().table(backend, Params())
        assert table.bins is first.bins
        assert isinstance(table.label, backend.xp.ndarray)
        assert contents(backend, table) == contents(cpu, first)


def test_free_raw_data_lets_go_of_the_input(cpu):
    data = DATA.copy()
    dataset, alive = Dataset(data, LABEL, free_raw_data=True), weakref.ref(data)
    del data
    assert dataset.get_data() is alive()
    dataset.construct()
    assert alive() is None
    with pytest.raises(InputError, match="free_raw_data"):
        dataset._builder().table(cpu, Params.parse({"max_bin": 5}))
    assert dataset._builder().table(cpu, Params()).data.rows == dataset.num_data() == 120


def test_names_and_categoricals(cpu):
    plain = Dataset(DATA, LABEL)
    assert (plain._has_names(), plain.get_feature_name()[2], plain.num_feature()) == (
        False,
        "Column_2",
        3,
    )
    frame = pd.DataFrame(DATA, columns=NAMES)
    for dataset, params in [
        (Dataset(frame, LABEL, categorical_feature=["b"]), {}),
        (Dataset(DATA, LABEL, feature_name=NAMES), {"categorical_feature": "name:b"}),
        (plain.set_feature_name(NAMES).set_categorical_feature(np.array([1])), {}),
    ]:
        assert dataset._builder().table(cpu, Params.parse(params)).bins.categorical.tolist() == [
            0,
            1,
            0,
        ]
        assert (dataset._has_names(), dataset.get_feature_name()) == (True, NAMES)
    with pytest.raises(InputError, match="differs"):
        plain._builder().table(cpu, Params.parse({"categorical_feature": [0]}))


def test_validation_columns_are_matched_by_name(backend):
    frame = pd.DataFrame(DATA, columns=NAMES)
    train = Dataset(frame, LABEL)._builder().table(backend, Params.parse({"max_bin": 7}))
    for data in frame.assign(extra=1.0).iloc[:50, ::-1], DATA[:50]:
        valid = Dataset(data, LABEL[:50])._builder().validation_table(backend, Params(), train)
        assert valid.bins is train.bins
        assert np.array_equal(codes_of(backend, valid), codes_of(backend, train)[:50])
    for data, message in (frame[["a", "b"]], r"lacks .*'c d'"), (DATA[:, :2], "2 columns"):
        with pytest.raises(InputError, match=message):
            Dataset(data, LABEL)._builder().validation_table(backend, Params(), train)


def test_a_reference_lends_its_bins(cpu):
    params = {"max_bin": 7}
    train = Dataset(DATA, LABEL, params=params, feature_name=NAMES)
    valid = train.create_valid(DATA[:9] * 2, LABEL[:9]).construct()
    table = valid._builder().table(cpu, Params.parse(params))
    assert table.bins is train._builder().table(cpu, Params.parse(params)).bins
    assert valid.get_feature_name() == NAMES
    with pytest.raises(InputError, match="its own reference"):
        train.set_reference(valid)


@pytest.mark.parametrize("free_raw_data", [False, True])
def test_a_pickle_holds_no_device_state(cpu, cuda, cupy, request, free_raw_data):
    dataset = Dataset(cupy.asarray(DATA), cupy.asarray(LABEL), free_raw_data=free_raw_data)
    expected = contents(cuda, dataset._builder().table(cuda, Params()))
    pickled = pickle.dumps(dataset)
    assert b"cupy" not in pickled
    assert b"emulator" not in pickled

    request.getfixturevalue("no_gpu")
    loaded = pickle.loads(pickled)
    assert loaded._loaded().source.device_index is None
    assert contents(cpu, loaded._builder().table(cpu, Params())) == expected
    assert np.array_equal(loaded.get_label(), LABEL)


def test_max_bin_by_feature_gives_each_feature_its_own(backend):
    limits = [4, 300, 9]
    table = table_from(backend, DATA, max_bin_by_feature=limits, max_bin=2)
    for feature, limit in enumerate(limits):
        alike = table_from(backend, DATA, max_bin=limit)
        assert np.array_equal(values_of(table, feature), values_of(alike, feature))
    for wrong, message in ([4, 4], "2 values for 3 columns"), ([4, 1, 4], "> 1, not 1"):
        with pytest.raises(InputError, match=message):
            table_from(backend, DATA, max_bin_by_feature=wrong)


def test_feature_num_bin_is_lightgbms_where_there_are_nans():
    lightgbm = pytest.importorskip("lightgbm")
    data = np.column_stack([np.where(DATA < 5, np.nan, DATA)[:, :2], np.ones(120)])
    params = {"max_bin_by_feature": [5, 200, 9], "verbose": -1}
    ours = Dataset(data, feature_name=NAMES, params=params)
    theirs = lightgbm.Dataset(data, params=params).construct()
    assert list(map(ours.feature_num_bin, NAMES)) == list(map(theirs.feature_num_bin, range(3)))
    with pytest.raises(InputError, match="columns are 0 to 2"):
        ours.feature_num_bin(3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_added_features_keep_their_names_kinds_and_bins(cpu, form):
    left = Dataset(DATA[:, :1], LABEL, feature_name=["a"], params={"max_bins": 5}).construct()
    right = Dataset(form(DATA[:, 1:]), feature_name=["a", "b"], categorical_feature=["b"])
    assert left.add_features_from(right).get_feature_name() == ["a", "D2_a", "b"]
    expected = table_of(cpu, DATA, max_bin_by_feature=[5, 255, 255], categorical_feature=[2])
    assert contents(cpu, left._builder().table(cpu, Params.parse(left.params))) == contents(
        cpu, expected
    )
    with pytest.raises(InputError, match="120 rows, and the other 5"):
        left.add_features_from(Dataset(DATA[:5]))


def test_every_public_method_of_lightgbms_dataset_is_there():
    theirs = {name for name in dir(pytest.importorskip("lightgbm").Dataset) if name[0] != "_"}
    assert theirs <= set(dir(Dataset))
