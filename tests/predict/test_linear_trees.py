"""LightGBM's linear trees load, predict and save. LightGBM is the oracle."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array

import gpu_gbm as lgb
from gpu_gbm.model import writer
from gpu_gbm.predict import linear
from tests.support.forests import (
    booster_of,
    model_of,
    probing_data,
    random_model,
    with_linear_leaves,
)

lightgbm = pytest.importorskip("lightgbm")

MODEL = with_linear_leaves(random_model(0, classes=2))
TEXT = writer.to_text(MODEL)
X = np.clip(probing_data(0, 150), -200, 200)


@pytest.fixture(scope="module")
def theirs():
    return lightgbm.Booster(model_str=TEXT)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float32, np.float16, csr_array, csc_array]
)
def test_every_form_of_input_in_batches(theirs, device, form, monkeypatch):
    monkeypatch.setattr(linear, "BATCH_CELLS", 1000)
    x = form(X)
    expected = theirs.predict(np.float64(x) if isinstance(x, np.ndarray) else X, raw_score=True)
    scores = booster_of(MODEL, device).predict(x, raw_score=True)
    assert_allclose(scores, expected, rtol=1e-13, atol=1e-13)
    assert_array_equal(scores, booster_of(MODEL).predict(x, raw_score=True))


def test_ranges_leaves_and_no_rows(theirs, device):
    ours = booster_of(MODEL, device)
    for options in [{"start_iteration": 2, "num_iteration": 2}, {"pred_leaf": True}]:
        assert_allclose(ours.predict(X, **options), theirs.predict(X, **options), atol=1e-13)
    assert ours.predict(X[:0]).shape == (0, 2)
    assert not ours.predict(X, start_iteration=9, raw_score=True).any()


def test_input_on_the_gpu_stays_there(cupy):
    result = booster_of(MODEL, "cuda").predict(cupy.asarray(X))
    assert_array_equal(result.get(), booster_of(MODEL).predict(X))


def test_columns_are_matched_by_name():
    pandas = pytest.importorskip("pandas")
    named = booster_of(model_of(MODEL.forest, 6, classes=2, names="abcdef"))
    frame = pandas.DataFrame(X, columns=list("abcdef")).assign(extra=1.0)
    assert_array_equal(named.predict(frame.iloc[:, ::-1]), booster_of(MODEL).predict(X))


def test_saving_cutting_and_shuffling_keep_the_formulas():
    ours = booster_of(MODEL)
    assert ours.model_to_string() == TEXT
    part = lgb.Booster(model_str=ours.model_to_string(2, start_iteration=1))
    assert_array_equal(part.predict(X), ours.predict(X, 1, 2))
    before = ours.predict(X, raw_score=True)
    assert_allclose(ours.shuffle_models().predict(X, raw_score=True), before, atol=1e-11)


def test_the_dump_has_lightgbms_leaves(theirs):
    def leaves(booster):
        found = []
        booster.dump_model(object_hook=lambda node: found.append(node) or node)
        return sorted(
            (
                node["leaf_value"],
                list(node),
                [node.get(key) for key in ("leaf_const", "leaf_features", "leaf_coeff")],
            )
            for node in found
            if "leaf_value" in node
        )

    assert leaves(booster_of(MODEL)) == leaves(theirs)


@pytest.mark.parametrize(
    "action",
    [
        lambda model: model.predict(X, pred_contrib=True),
        lambda model: model.set_leaf_output(0, 0, 1.0),
        lambda model: model.upper_bound(),
    ],
)
def test_what_needs_constant_leaves_is_refused(action):
    with pytest.raises(lgb.InputError, match="linear trees"):
        action(booster_of(MODEL))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("num_features", "-1", "negative num_features"),
        ("num_features", "2000000000", "values of leaf_features"),
        ("leaf_features", "6", "feature that does not exist"),
        ("leaf_features", "-1", "feature that does not exist"),
        ("leaf_coeff", "", "values of leaf_coeff"),
        ("leaf_const", "nan", "not finite"),
    ],
)
def test_damage_is_named(field, value, message):
    with pytest.raises(lgb.InputError, match=message):
        lgb.Booster(model_str=re.sub(rf"{field}=\S+", f"{field}={value}", TEXT, count=1))
