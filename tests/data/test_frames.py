"""Data frames of every library: what their columns become, and how they are matched later."""

import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_gbm as lgb
from gpu_gbm.data.binning import sources
from gpu_gbm.data.inputs import frames
from gpu_gbm.data.inputs.matrix import as_matrix, dense
from gpu_gbm.errors import InputError

ROWS = 300
PARAMS = {"min_data_in_leaf": 3, "min_data_per_group": 3, "cat_smooth": 1, "verbose": -1}
SIZES = ["small", "medium", "large"]
START = datetime(2024, 3, 30, 1, 2, 3, 456000)
OSLO = timezone(timedelta(hours=1))


def _table():
    """An Arrow table with a column of each kind, all with nulls; and a label that needs each."""
    rng = np.random.default_rng(0)
    choices = {
        "city name": ["Oslo", "Bergen", 'Å, "i"\nLofoten'],
        "count": [2**30 + 1, 2**30 + 2, 2**30 + 3],
        "flag": [False, True, True],
        "price": [Decimal("0.10"), Decimal("1234.57"), Decimal("99999.99")],
        "day": [date(1969, 12, 31), date(2020, 2, 29), date(2030, 1, 1)],
        "stamp": [START + timedelta(milliseconds=n) for n in range(3)],
        "zoned": [START.replace(tzinfo=UTC) + timedelta(hours=n) for n in range(3)],
        "wait": [timedelta(milliseconds=n) for n in (-1500, 1, 10**9)],
        "clock": [time(0, 30), time(12), time(23, 59, 59)],
    }
    picks = rng.integers(0, 4, (len(choices), ROWS))
    columns = {
        name: [[*values, None][pick] for pick in own]
        for (name, values), own in zip(choices.items(), picks, strict=True)
    }
    return pa.table(columns), (picks % 2).sum(axis=0) + 0.0


TABLE, LABEL = _table()


def polars(table):
    return pytest.importorskip("polars").from_arrow(table)


def with_type(table, name, kind):
    return table.set_column(table.column_names.index(name), name, table[name].cast(kind))


def other_units(table):
    table = with_type(table, "stamp", pa.timestamp("ns"))
    table = with_type(table, "zoned", pa.timestamp("ms", "Asia/Tokyo"))
    return with_type(with_type(table, "wait", pa.duration("ms")), "day", pa.date64())


def encoded(table):
    return table.set_column(0, "city name", table["city name"].dictionary_encode())


FORMS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas objects": lambda table: table.to_pandas(integer_object_nulls=True).astype(object),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas on arrow codes": lambda table: encoded(table).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas units": lambda table: other_units(table).to_pandas(),
    "polars": polars,
    "polars categories": lambda table: polars(encoded(table)),
    "polars units": lambda table: polars(other_units(table)),
    "arrow chunks": lambda table: pa.concat_tables([encoded(table[:1]), encoded(table[1:])]),
    "arrow batch": lambda table: table.to_batches()[0],
    "arrow units": other_units,
}


def fit(data, label=LABEL, rounds=5, params=None, **options):
    return lgb.train(PARAMS | (params or {}), lgb.Dataset(data, label, **options), rounds)


def trees(booster):
    return booster.model_to_string().partition("\nparameters:")[0]


def levels(values, ordered=False):
    """A frame whose column `kind` cycles through `values`, and a label that tells them apart."""
    codes = np.arange(ROWS) % len(values)
    return pd.DataFrame({"kind": pd.Categorical.from_codes(codes, values, ordered)}), codes % 2


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def test_what_each_kind_of_column_becomes():
    row = pa.table(
        {
            name: column.drop_null().sort()[:1]
            for name, column in zip(TABLE.column_names, TABLE.columns, strict=True)
        }
    )
    stamp = START.replace(tzinfo=UTC).timestamp()
    expected = [0, 2**30 + 1, 0, 0.1, -86400, stamp, stamp, -1.5, 1800]
    assert dense(as_matrix(row)).tolist() == [expected]


@pytest.mark.parametrize("form", FORMS)
def test_every_library_gives_one_model(model, form):
    assert model.feature_importance().all()
    frame = FORMS[form](TABLE)
    assert fit(frame).model_to_string() == model.model_to_string()
    assert_array_equal(model.predict(frame), model.predict(TABLE))
    for row in range(8):  # whose levels differ from training's, and whose columns may be all null
        assert model.predict(FORMS[form](TABLE[row : row + 2]))[0] == model.predict(TABLE)[row]


def test_chunks_and_devices_give_that_model(model, device, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_VALUES", 0)
    monkeypatch.setattr(sources, "CHUNK_ROWS", 128)
    table = pa.table(
        {"city": TABLE[0], **{f"is {n}": np.arange(ROWS) % 40 == n for n in range(40)}}
    )
    params = {"device_type": device, "num_leaves": 4, "bin_construct_sample_cnt": 250}
    array = fit(dense(as_matrix(table)), rounds=1, params=params, categorical_feature=[0])
    assert (
        fit(table, rounds=1, params=params).dump_model()["tree_info"]
        == array.dump_model()["tree_info"]
    )


def test_columns_on_a_gpu_stay_there(model, cupy, monkeypatch):
    """As cuDF's do, which cannot be installed without a GPU."""
    read, expected = frames.read_columns, model.predict(TABLE[:4])
    trees = fit(TABLE, rounds=1, params={"num_leaves": 4}).model_to_string()

    def read_to_gpu(*arguments):
        columns = read(*arguments)
        columns[:2] = [own._replace(values=cupy.asarray(own.values)) for own in columns[:2]]
        return columns

    monkeypatch.setattr(frames, "read_columns", read_to_gpu)
    booster = fit(TABLE, rounds=1, params={"num_leaves": 4})
    assert (booster.device, booster.model_to_string()) == ("cuda:0", trees)
    assert_array_equal(model.predict(TABLE[:1]).get(), expected[:1])


def test_sparse_columns_and_empty_frames(model):
    frame = pd.get_dummies(TABLE.to_pandas()[["city name", "count"]], sparse=True)
    assert fit(frame).model_to_string() == fit(frame.astype(float)).model_to_string()
    for form in "pandas", "polars", "arrow units":
        assert model.predict(FORMS[form](TABLE[:0])).shape == (0,)


def test_an_array_of_labels_is_not_taken_for_codes():
    frame, label = levels([10, 20, 30])
    booster = fit(frame, label)
    assert_array_equal(booster.predict(np.arange(3.0)[:, None]), booster.predict(frame[:3]))
    with pytest.raises(InputError, match=r"Column 0 has 30.*codes from 0 to 2"):
        booster.predict(frame.to_numpy())


def test_columns_of_numbers_are_not_copied():
    frame = pd.DataFrame({"small": np.int8([1, 2]), "large": [0.1, 0.2], "text": ["a", "b"]})
    small, large, _ = as_matrix(frame).values.arrays
    assert np.shares_memory(small, frame["small"])
    assert np.shares_memory(large, frame["large"])


def test_text_is_sorted_and_a_categorical_keeps_its_codes():
    frame, label = levels(["c", "a", "d", "b"])
    text = frame.astype(str)
    assert fit(text[::-1], label[::-1]).model_to_string() == fit(text, label).model_to_string()
    assert trees(fit(text, label)) == trees(fit(text.astype("category"), label))
    padded = frame.assign(kind=frame["kind"].cat.set_categories(list("zdcbxa")))
    booster, codes = fit(padded, label), padded["kind"].cat.codes.to_frame("kind")
    assert booster.pandas_categorical == [list("zdcbxa")]
    assert trees(booster) == trees(fit(codes, label, categorical_feature=[0]))
    assert_array_equal(booster.predict(codes.to_numpy()), booster.predict(text))


def test_an_unused_level_keeps_its_code():
    level = np.resize([0, 2, 3, 4], ROWS)
    frame = pd.DataFrame({"kind": pd.Categorical(level, range(5))})
    for data in frame, [frame[:100], frame[100:]]:
        booster = fit(data, 10.0 * level, 20, {"learning_rate": 1})
        assert booster.predict(np.array([[2]])) == pytest.approx(20, abs=0.01)
        assert booster.pandas_categorical == [[0, 1, 2, 3, 4]]


def test_the_file_keeps_names_kinds_and_labels(model):
    text = model.model_to_string()
    loaded = lgb.Booster(model_str=text)
    assert loaded.model_to_string() == text
    assert loaded.feature_name() == TABLE.column_names
    assert loaded.dump_model()["pandas_categorical"] == [["Bergen", "Oslo", 'Å, "i"\nLofoten']]
    assert loaded._model.schema.category_text(0, 1) == "Oslo"
    shuffled = TABLE.select(TABLE.column_names[::-1]).append_column("extra", [[[1]] * ROWS])
    assert_array_equal(loaded.predict(shuffled), model.predict(TABLE))
    for damage in ('"kind":"x"', '"kind":[]', '"kind":"dates"},"99":{"kind":"dates"'):
        with pytest.raises(InputError, match="Cannot read the model"):
            lgb.Booster(model_str=text.replace('"kind":"dates"', damage))


@pytest.mark.parametrize(
    "values",
    [
        [30, 10, 2**60 + 1, 2**60],
        [0.5, -1.0, np.inf],
        [True, False],
        ["a", 1, 2.5],
        pd.interval_range(0, 3),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Oslo"),
        pd.to_timedelta([1, 2, 3], "h"),
    ],
    ids=lambda values: str(values[0]),
)
def test_labels_of_any_type(values):
    frame, label = levels(values)
    booster = pickle.loads(pickle.dumps(fit(frame, label, params={"learning_rate": 1})))
    assert_allclose(booster.predict(frame), label, atol=0.01)
    for row, value in enumerate(values):
        alone = pd.DataFrame({"kind": pd.Categorical([value])})
        assert (
            booster.predict(alone)
            == booster.predict({"kind": value})
            == booster.predict(frame)[row]
        )


def test_ordered_categories_are_split_as_numbers():
    frame, label = levels(SIZES, ordered=True)
    frame["kind"] = frame["kind"].cat.set_categories(["tiny", *SIZES])
    booster = fit(frame, label)
    assert (
        booster.dump_model()["tree_info"]
        == fit(frame["kind"].cat.codes.to_frame(), label).dump_model()["tree_info"]
    )
    assert_array_equal(booster.predict(frame.astype(str)), booster.predict(frame))
    assert "cat_threshold" in fit(frame, label, categorical_feature=["kind"]).model_to_string()
    pl = pytest.importorskip("polars")
    enum = pl.DataFrame({"kind": frame["kind"].tolist()}, {"kind": pl.Enum(["tiny", *SIZES])})
    for other in enum, pa.table(frame):
        assert fit(other, label).model_to_string() == booster.model_to_string()


@pytest.mark.parametrize("trained", [[7, 8, 9], ["7", "8", "9"]])
@pytest.mark.parametrize("given", [[8, 7, 1], [8.0, 7.0, np.nan], ["8", "7", "1"]])
def test_a_level_matches_as_a_number_or_as_text(trained, given):
    frame, label = levels(trained)
    booster = fit(frame, label)
    expected = [*booster.predict(frame)[1::-1], *booster.predict({"kind": None})]
    assert_array_equal(booster.predict(pd.DataFrame({"kind": given})), expected)
    assert_array_equal(booster.predict([{"kind": value} for value in given]), expected)


@pytest.mark.parametrize(("trained", "given"), [([7, 8], "x"), (["a", "b"], 0), (["7", "07"], 7)])
def test_levels_that_cannot_match_are_refused(trained, given):
    booster = fit(*levels(trained))
    for data in pd.DataFrame({"kind": [given]}), {"kind": given}:
        with pytest.raises(InputError, match=r"Column 'kind' had categories.*cannot be matched"):
            booster.predict(data)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("count", "seven"),
        ("count", START),
        ("day", 3),
        ("day", "soon"),
        ("day", "2020-01-01T00:00Z"),
        ("zoned", START),
        ("wait", START),
    ],
)
def test_a_column_whose_kind_changed_is_refused(model, name, value):
    frame, message = TABLE.to_pandas().assign(**{name: value}), f"Column '{name}' held .* but now"
    for data in frame, frame.iloc[0]:
        with pytest.raises(InputError, match=message):
            model.predict(data)
    with pytest.raises(InputError, match=message):
        lgb.train(PARAMS, lgb.Dataset(TABLE, LABEL), 1, [lgb.Dataset(frame, LABEL)])
    with pytest.raises(InputError, match=message):
        lgb.train(PARAMS, lgb.Dataset(frame, LABEL), 1, init_model=model)


@pytest.mark.parametrize("values", [["1.5", "2", "oops"], [1.5, 2, "oops"]])
def test_numbers_become_categories_only_on_request(values):
    frame = pd.DataFrame({"price": values * (ROWS // 3)})
    with pytest.raises(InputError, match=r"Column 'price' has 'oops'.*categorical_feature=\['pr"):
        fit(frame)
    declared = fit(frame, categorical_feature=["price"])
    assert trees(declared) == trees(fit(frame.astype("category")))


@pytest.mark.parametrize(
    "data",
    [
        pa.table({"odd": [[1, 2]]}),
        pd.DataFrame({"odd": [1j], "n": [1]}),
        pd.DataFrame({"odd": [{"a": 1}]}),
        pd.DataFrame({"odd": [object()]}),
        pd.DataFrame({"odd": [START, 1]}),
        pd.DataFrame([[1, "a"]], columns=["odd", "odd"]),
    ],
)
def test_an_unsupported_column_is_named(data):
    with pytest.raises(InputError, match="'odd'"):
        lgb.Dataset(data)


def test_one_row_in_any_form(model):
    frame, records = TABLE.to_pandas(), TABLE.to_pylist()
    for row, expected in enumerate(model.predict(TABLE)[:12]):
        record, values = records[row], list(records[row].values())
        turned = dict(reversed(record.items())) | {"extra": []}
        codes = dense(as_matrix(TABLE))[row]
        for given in record, turned, frame.iloc[row, ::-1], values, frame.to_numpy()[row], codes:
            assert model.predict(given).tolist() == [expected]
    moved = records[0] | {"zoned": START.replace(tzinfo=UTC).astimezone(OSLO)}
    assert model.predict(moved) == model.predict(moved | {"zoned": START.replace(tzinfo=UTC)})
    with pytest.raises(InputError, match="lacks columns that the model needs: 'count'"):
        model.predict({"city name": "Oslo"})
    with pytest.raises(InputError, match="9 features, but the data has 2"):
        model.predict(["Oslo", 1])


def test_labels_and_weights_may_be_series():
    weight = np.arange(ROWS) % 3 + 1
    expected = fit(TABLE, weight=weight).model_to_string()
    for series in (
        pd.Series,
        pa.array,
        lambda v: pa.chunked_array([v]),
        pytest.importorskip("polars").Series,
    ):
        assert fit(TABLE, series(LABEL), weight=series(weight)).model_to_string() == expected
        with pytest.raises(InputError, match="label of row 1 is nan"):
            fit(TABLE, series([True, None] * (ROWS // 2)))


def test_validation_sets_subsets_and_cv_match_by_label():
    frame = TABLE.to_pandas()
    rows = np.flatnonzero(frame["city name"] != "Bergen")
    other = frame.iloc[rows, ::-1].replace({"city name": {'Å, "i"\nLofoten': "Alta"}})
    whole = pickle.loads(pickle.dumps(lgb.Dataset(TABLE, LABEL)))
    sets = [lgb.Dataset(other, LABEL[rows]), whole.subset(rows)]
    booster = lgb.train(PARAMS, whole, 5, sets)
    for data, scores in zip([other, sets[1].get_data()], booster.best_score.values(), strict=True):
        assert scores["l2"] == pytest.approx(np.mean((booster.predict(data) - LABEL[rows]) ** 2))
    folds = lgb.cv(PARAMS, whole, 3, nfold=2, stratified=False, return_cvbooster=True)["cvbooster"]
    held = folds.folds[0].held_out
    assert_array_equal(
        folds.predict_out_of_fold()[held], folds.boosters[0].predict(frame.iloc[held])
    )


def test_continuing_and_refitting_keep_the_codes():
    first = fit(*levels(["b", "c", "d"]))
    frame, label = levels(["d", "a", "c"])
    both = lgb.train(PARAMS | {"learning_rate": 1}, lgb.Dataset(frame, label), 3, init_model=first)
    assert both.dump_model()["pandas_categorical"] == [["b", "c", "d", "a"]]
    assert_array_equal(both.predict(frame, num_iteration=5), first.predict(frame))
    assert_allclose(both.predict(frame), label, atol=0.01)
    codes = frame["kind"].map({"c": 1, "d": 2, "a": -1}).to_numpy(float)[:, None]
    assert (
        first.refit(frame, label).model_to_string() == first.refit(codes, label).model_to_string()
    )


def test_continuing_matches_numbers_with_text():
    first, (frame, label) = fit(*levels([7, 8])), levels(["7", "8", "9"])
    both = lgb.train(PARAMS, lgb.Dataset(frame, label), 1, init_model=first)
    assert both.dump_model()["pandas_categorical"] == [[7, 8, "9"]]
    assert_array_equal(both.predict(frame), both.predict(frame.astype(int)))
    with pytest.raises(InputError, match="'x' cannot be matched"):
        lgb.train(PARAMS, lgb.Dataset(*levels(["x", "y"])), 1, init_model=first)


def test_added_features_keep_their_labels(model):
    left = lgb.Dataset(TABLE.select(range(4)), LABEL)
    left.add_features_from(lgb.Dataset(TABLE.select(range(4, 9))))
    assert lgb.train(PARAMS, left, 5).model_to_string() == model.model_to_string()


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow units"])
def test_estimators_take_frames(form):
    frame, answers = FORMS[form](TABLE), np.where(LABEL > 4, "yes", "no")
    classifier = lgb.LGBMClassifier(n_estimators=5, **PARAMS).fit(frame, pa.array(answers))
    expected = fit(TABLE, answers == "yes", params={"objective": "binary"}).predict(TABLE)
    assert_array_equal(classifier.predict_proba(frame)[:, 1], expected)
    assert classifier.feature_names_in_.tolist() == TABLE.column_names
    for row in TABLE.to_pylist()[0], TABLE.to_pandas().iloc[0]:
        assert classifier.predict_proba(row)[:, 1] == expected[0]


@pytest.mark.parametrize("ordered", [False, True])
def test_exchange_with_lightgbm(ordered):
    lightgbm, rng = pytest.importorskip("lightgbm"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "same": pd.Categorical(["x"] * ROWS),
            "the size": pd.Categorical(rng.choice(SIZES, ROWS), ["unused", *SIZES], ordered),
            "x": rng.normal(size=ROWS),
            "id": pd.Categorical(rng.choice([30, 10, 20], ROWS), [30, 20, 10]),
        }
    )
    label = (frame["the size"] == "medium") + frame["x"] + (frame["id"] == 30)
    ours = fit(frame, label)
    assert_allclose(
        lightgbm.Booster(model_str=ours.model_to_string()).predict(frame), ours.predict(frame)
    )

    theirs = lightgbm.train(PARAMS | {"num_threads": 1}, lightgbm.Dataset(frame, label), 5)
    loaded = pickle.loads(pickle.dumps(lgb.Booster(model_str=theirs.model_to_string())))
    assert_allclose(
        loaded.predict(frame.astype({"the size": str}).iloc[:, ::-1]), theirs.predict(frame)
    )
    more = lgb.train(PARAMS, lgb.Dataset(frame, label), 1, init_model=loaded)
    assert_allclose(more.predict(frame, num_iteration=5), theirs.predict(frame))
    if ordered:  # then the file does not say which columns its labels belong to
        with pytest.raises(InputError, match="trained on 3 category columns, but the data has 2"):
            loaded.predict(frame.astype({"id": int}))
    else:
        assert_allclose(loaded.predict(frame.iloc[0].to_dict()), theirs.predict(frame[:1]))


def test_lightgbm_refuses_labels_that_it_could_not_match():
    frame, label = levels(pd.interval_range(0, 3))
    frame["text"] = pd.Categorical(["a"] * ROWS)
    theirs = pytest.importorskip("lightgbm").Booster(model_str=fit(frame, label).model_to_string())
    with pytest.raises(ValueError, match="do not match"):
        theirs.predict(frame)
