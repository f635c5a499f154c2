"""`to_onnx`, `to_treelite` and `tree_explainer`, none of which needs LightGBM."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_gbm as lgb
from gpu_gbm.model import onnx_graph
from tests.support.exchange import BEYOND, CASES, LEVEL, PROBES, X, trained
from tests.support.forests import (
    CATEGORIES,
    booster_of,
    plain_scores,
    probing_data,
    random_model,
    with_linear_leaves,
)


@pytest.fixture(autouse=True)
def _without_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)


def served(graph, x):
    pytest.importorskip("onnx").checker.check_model(graph, full_check=True)
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    (result,) = session.run(["prediction"], {"features": x})
    return result[:, 0] if result.shape[1] == 1 else result


@pytest.fixture
def _onnx():
    pytest.importorskip("onnx")


@pytest.fixture
def _shap():
    pytest.importorskip("shap")


@pytest.mark.usefixtures("_onnx")
class TestOnnx:
    @pytest.mark.parametrize("case", CASES)
    @pytest.mark.parametrize("raw_score", [False, True])
    def test_every_objective(self, case, raw_score):
        model = trained(lgb, case)
        expected = model.predict(PROBES, raw_score=raw_score)
        wide = served(model.to_onnx(dtype=np.float64, raw_score=raw_score), np.float64(PROBES))
        assert_allclose(wide, expected, rtol=1e-12, atol=1e-15)
        assert_array_equal(served(model.to_onnx(raw_score=raw_score), PROBES), np.float32(wide))

    @pytest.mark.parametrize("seed", range(12))
    @pytest.mark.parametrize("codes", [CATEGORIES, [1, 2, 31, 32], [3, 2**24 + 1, 2**31 - 2], []])
    def test_values_on_and_beside_every_kind_of_split(self, seed, codes):
        model = random_model(seed, classes=1 + seed % 3, categories=codes)
        x = probing_data(seed, 300, categories=[*codes, 2**24])
        graph = booster_of(model).to_onnx(dtype=np.float64, raw_score=True)
        assert_allclose(served(graph, x), plain_scores(model, x), rtol=0, atol=1e-12)

    @pytest.mark.parametrize("cut", [(), (-1,), (2, 1), (1, 9)])
    def test_it_has_the_iterations_that_predict_uses(self, cut):
        model, x = booster_of(random_model(0, classes=3)), probing_data(0, 50)
        model.best_iteration = 3
        expected = model.predict(
            x, **dict(zip(["num_iteration", "start_iteration"], cut, strict=False))
        )
        assert_allclose(served(model.to_onnx(*cut, dtype=np.float64), x), expected, rtol=1e-12)

    def test_it_refuses_other_types_and_unknown_links(self):
        with pytest.raises(lgb.InputError, match="float32 or float64, not float16"):
            booster_of(random_model(0)).to_onnx(dtype=np.float16)
        with pytest.raises(lgb.InputError, match="objective='new'"):
            onnx_graph.to_onnx(replace(random_model(0), objective="new"), np.float32, False)


@pytest.mark.parametrize("case", CASES)
def test_treelite_gets_a_model_right_or_does_not_get_it(case):
    treelite, model = pytest.importorskip("treelite"), trained(lgb, case)
    if case in BEYOND["treelite"]:
        with pytest.raises(lgb.InputError, match=case):
            model.to_treelite()
    else:
        predicted = treelite.gtil.predict(model.to_treelite(), np.float64(PROBES))
        assert_allclose(predicted.squeeze(), model.predict(PROBES), rtol=1e-6)


def totals(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.usefixtures("_shap")
class TestTreeExplainer:
    rows = PROBES[4:40]  # shap's own algorithms take category codes from 0 to 52

    @pytest.mark.parametrize("case", CASES)
    def test_each_algorithm_adds_up_to_the_raw_score(self, case):
        model = trained(lgb, case)
        expected = model.predict(self.rows, raw_score=True)
        assert_allclose(totals(model.tree_explainer(X[:20])(self.rows)), expected, atol=1e-6)
        by_path = model.tree_explainer()(self.rows)
        assert_allclose(totals(by_path), expected, atol=1e-9)
        pairs = model.tree_explainer().shap_interaction_values(self.rows)
        assert_allclose(pairs.sum(axis=2), by_path.values, atol=1e-9)

    def test_probabilities_are_explained_only_if_the_score_is_log_odds(self):
        model = trained(lgb, "binary")
        explanation = model.tree_explainer(X[:20], "probability")(self.rows)
        assert_allclose(totals(explanation), model.predict(self.rows), atol=1e-6)
        with pytest.raises(Exception, match="known objective"):
            trained(lgb, "sigmoid").tree_explainer(X[:20], "probability")

    def test_it_reads_labels_and_keeps_the_trees_that_it_was_made_with(self):
        frame = pytest.importorskip("pandas").DataFrame({"size": X[:, 1]})
        frame["kind"] = [f"k{code % 6:.0f}" for code in X[:, 3]]
        model = lgb.train({"verbose": -1}, lgb.Dataset(frame, LEVEL), 4)
        model.best_iteration = 3
        expected, explainer = model.explain(frame), model.tree_explainer()
        model.set_leaf_output(0, 0, 9)
        assert model.num_trees() == 4
        assert_array_equal(explainer(frame).values, expected.values)


@pytest.mark.parametrize("call", ["to_onnx", "to_treelite", "tree_explainer"])
def test_linear_trees_are_refused(call):
    with pytest.raises(lgb.InputError, match="linear trees"):
        getattr(booster_of(with_linear_leaves(random_model(0))), call)()
