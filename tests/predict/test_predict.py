import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_gbm import InputError
from gpu_gbm.model.forest import INTERNAL_NODE, LEAF, TREE, Forest
from gpu_gbm.predict.flatten import pack
from tests.support.forests import (
    CATEGORIES,
    booster_of,
    model_of,
    plain_leaves,
    plain_scores,
    probing_data,
    random_model,
)

MODEL = random_model(0)


def assert_walks_like_the_oracle(model, x, device):
    booster = booster_of(model, device)
    assert_array_equal(booster.predict(x, raw_score=True), plain_scores(model, x), strict=True)
    leaves = booster.predict(x, pred_leaf=True)
    assert_array_equal(leaves, plain_leaves(model.forest, x), strict=True)


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
@pytest.mark.parametrize(("classes", "categories"), [(1, []), (1, CATEGORIES), (3, CATEGORIES)])
def test_every_kind_of_split(device, rows, classes, categories):
    model = random_model(rows, classes=classes, categories=categories)
    assert_walks_like_the_oracle(model, probing_data(rows, rows), device)


@pytest.mark.parametrize("classes", [1, 3])
def test_lightgbm_agrees_on_every_kind_of_split(classes):
    lightgbm = pytest.importorskip("lightgbm")
    ours, x = booster_of(random_model(1, classes=classes)), probing_data(1, 500)
    theirs = lightgbm.Booster(model_str=ours.model_to_string())
    assert_allclose(ours.predict(x), theirs.predict(x), rtol=1e-13)
    for start, count in [(0, None), (0, 2), (2, None), (1, 3), (3, 99), (-1, 0)]:
        for kind in ("raw_score", "pred_leaf"):
            expected = theirs.predict(x, start, count, **{kind: True})
            assert_array_equal(ours.predict(x, start, count, **{kind: True}), expected, strict=True)


@pytest.mark.parametrize("classes", [1, 3])
def test_probabilities_have_the_same_bits_on_both_devices(cuda, classes):
    booster, x = booster_of(random_model(2, classes=classes)), probing_data(2, 100)
    assert_array_equal(booster.predict(x, 1, 3, device="cuda"), booster.predict(x, 1, 3))


@pytest.mark.parametrize("dtype", ["float32", "float16", ">f8", "int8"])
def test_input_types(device, dtype):
    x = probing_data(3, 40)
    x = np.nan_to_num(x.clip(-100, 100)) if dtype == "int8" else x
    with np.errstate(over="ignore"):
        assert_walks_like_the_oracle(MODEL, x.astype(dtype), device)


def test_input_layouts_and_the_input_stays_writable(device):
    x = probing_data(4, 80, features=12)
    for view in (np.asfortranarray(x[:, :6]), x[::-2, ::2]):
        assert_walks_like_the_oracle(MODEL, view, device)
        assert view.flags.writeable


def test_device_input_gives_device_output(cupy, device):
    x = probing_data(5, 60, features=12)
    result = booster_of(MODEL, device).predict(cupy.asarray(x)[::-2, ::2], raw_score=True)
    assert isinstance(result, cupy.ndarray)
    assert_array_equal(result.get(), plain_scores(MODEL, x[::-2, ::2]))


def test_rows_too_wide_to_stage(device):
    model = random_model(6, features=900, iterations=60)
    assert_walks_like_the_oracle(model, probing_data(6, 40, features=900), device)


def test_a_feature_with_more_thresholds_than_16_bits_count(backend):
    stumps = 2**16 + 5
    internal_nodes, leaves = np.zeros(stumps, INTERNAL_NODE), np.zeros(2 * stumps, LEAF)
    internal_nodes["threshold"], internal_nodes["left"], internal_nodes["right"] = (
        np.arange(stumps),
        ~0,
        ~1,
    )
    leaves["value"][1::2] = 1
    forest = Forest(
        np.array([(2, 1)] * stumps, TREE), internal_nodes, leaves, np.empty(0, np.int64)
    )
    x = np.array([[0.0], [2**16 - 1], [2**16], [2**16 + 1], [1e9]])
    counts = backend.predictor(pack(forest, 1)).scores(x, np.arange(1), 0, stumps)
    assert_array_equal(backend.to_host(counts)[0], x[:, 0].clip(max=stumps))


def test_a_forest_without_splits(device):
    one_leaf = int(np.argmin(MODEL.forest.trees["leaves"]))
    for forest in (MODEL.forest.between(one_leaf, one_leaf + 1), Forest.join([])):
        assert_walks_like_the_oracle(model_of(forest, 6), probing_data(7, 9), device)


def test_chunks_and_threads_do_not_show(device, monkeypatch):
    model, x = random_model(8, classes=3), probing_data(8, 1500)
    whole = booster_of(model, num_threads=1)
    expected = whole.predict(x), whole.predict(x, pred_leaf=True)
    monkeypatch.setattr("gpu_gbm.cuda_kernels.predict.forest.CHUNK_BYTES", 9000)
    for name in ("GRAIN", "CHUNK"):
        monkeypatch.setattr(f"gpu_gbm.cpu_fallback.predict.forest.{name}", 100)
    booster = booster_of(model, device, num_threads=3)
    assert_array_equal(booster.predict(x), expected[0])
    assert_array_equal(booster.predict(x, pred_leaf=True), expected[1])


def test_offsets_past_31_bits(tmp_path):
    x = np.memmap(tmp_path / "sparse", np.int8, "w+", shape=(3, 2**30 + 6))[:, -6:]
    x[:] = np.random.default_rng(9).integers(-4, 41, x.shape)
    assert_walks_like_the_oracle(MODEL, x, "cpu")


def test_columns_are_matched_by_name(device):
    pandas = pytest.importorskip("pandas")
    model, x = random_model(0, names=["a b", *"cdefg"]), probing_data(10, 20)
    booster, frame = booster_of(model, device), pandas.DataFrame(x, columns=model.schema.names)
    shuffled = frame.assign(extra=1.0).iloc[:, ::-1]
    assert_array_equal(booster.predict(shuffled, raw_score=True), plain_scores(model, x))
    with pytest.raises(InputError, match="lacks columns that the model needs: 'd'"):
        booster.predict(frame.drop(columns="d"))
    with pytest.raises(InputError, match="more than one column named 'c'"):
        booster.predict(frame[[*frame.columns, "c"]])


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        (5, {}, "6 features, but the data has 5 columns"),
        (6, {"num_thraeds": 1}, "Did you mean 'num_threads'"),
        (6, {"learning_rate": 1}, "learning_rate acts in training"),
        (6, {"leaf_index": True}, "Pass pred_leaf"),
        (6, {"parser_config_file": "a"}, "parser_config_file='a' is not supported"),
    ],
)
def test_bad_calls_are_named(columns, arguments, message):
    with pytest.raises(InputError, match=message):
        booster_of(MODEL).predict(np.zeros((2, columns)), **arguments)


def test_many_threads_predict_at_once(device):
    model, batches = random_model(0, classes=3), [probing_data(seed, 50) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(booster_of(model, device).predict, batches))
    assert_array_equal(np.concatenate(results), booster_of(model).predict(np.concatenate(batches)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_on_the_cpu(device):
    booster, x = booster_of(MODEL, device, num_threads=2), probing_data(11, 8000)
    expected = booster.predict(x)

    def check():
        assert_array_equal(booster.predict(x), expected)
        assert booster.predict_device.startswith("cpu")

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
