"""Models go to and from LightGBM, and through it to shap, Treelite and ONNX."""

import re

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_gbm as lgb
from tests.support.exchange import (
    BEYOND,
    CASES,
    LEVEL,
    LINEAR_CASES,
    PROBES,
    X,
    through_onnx,
    through_shap,
    through_treelite,
    trained,
)
from tests.support.forests import booster_of, random_model, with_linear_leaves

lightgbm = pytest.importorskip("lightgbm")


@pytest.mark.parametrize("case", CASES | LINEAR_CASES)
def test_lightgbms_models_come_and_go(case, device):
    theirs = trained(lightgbm, case)
    ours = lgb.Booster({"device_type": device}, model_str=theirs.model_to_string())
    expected = theirs.predict(PROBES)
    assert_allclose(ours.predict(PROBES), expected, rtol=1e-12, atol=1e-12)
    assert_array_equal(ours.to_lightgbm().predict(PROBES), expected)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text[: text.index("\nfeature_importances:")],
        lambda text: text[: text.index("\nparameters:")],
        lambda text: text[: text.index("\npandas_categorical:")],
        lambda text: re.sub(r"(tree_sizes|leaf_weight|internal_weight|shrinkage)=.*\n", "", text),
        lambda text: text.replace("version=v4", "version=v3").replace("is_linear=0\n", ""),
    ],
)
@pytest.mark.parametrize("case", ["multiclass", "linear_regression"])
def test_optional_parts_and_line_ends_do_not_matter(case, edit):
    theirs = trained(lightgbm, case)
    ours = lgb.Booster(model_str=edit(theirs.model_to_string()))
    assert_allclose(ours.predict(PROBES), theirs.predict(PROBES), rtol=1e-12)
    assert_array_equal(ours.to_lightgbm().predict(PROBES), theirs.predict(PROBES))


def test_a_model_without_trees_comes_and_goes():
    empty = lightgbm.Booster({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, LEVEL > 0))
    ours = lgb.Booster(model_str=empty.model_to_string())
    assert_array_equal(ours.predict(PROBES), empty.predict(PROBES))
    assert_array_equal(ours.to_lightgbm().predict(PROBES), empty.predict(PROBES))


@pytest.mark.parametrize("case", CASES)
def test_lightgbm_predicts_as_our_models_do(case):
    ours = trained(lgb, case)
    assert_allclose(ours.to_lightgbm().predict(PROBES), ours.predict(PROBES), 1e-12, 1e-12)


@pytest.mark.parametrize("library", [lgb, lightgbm])
def test_category_labels_come_and_go(library):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a b": X[:, 1], "kind": [f"k{code % 6:.0f}" for code in X[:, 3]]})
    data = library.Dataset(frame.astype({"kind": "category"}), LEVEL)
    first = library.train({"verbose": -1, "min_data_per_group": 5}, data, 4)
    ours = lgb.Booster(model_str=first.model_to_string())
    part = frame[frame["kind"] != "k0"].astype({"kind": "category"})  # so its codes differ
    assert first.feature_importance().all()
    for model in ours, ours.to_lightgbm():
        assert_array_equal(model.predict(part), first.predict(part))


def test_export_ends_at_the_best_iteration():
    ours = booster_of(random_model(0, best_iteration=5))
    ours.best_iteration = 3
    assert [ours.to_lightgbm(*cut).num_trees() for cut in [(), (-1,), (2, 4)]] == [3, 5, 1]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("tool", "predict", "tolerance"),
    [
        ("shap", through_shap, 1e-9),
        ("treelite", through_treelite, 1e-9),
        ("onnx", through_onnx, 1e-5),
    ],
)
def test_a_tool_gets_a_model_right_or_does_not_get_it(case, tool, predict, tolerance):
    ours = trained(lgb, case)
    if case in BEYOND[tool]:
        with pytest.raises(lgb.InputError, match=f"{tool}.*{BEYOND[tool][case]}"):
            ours.to_lightgbm(tool=tool)
    else:
        expected = ours.predict(PROBES, raw_score=tool == "shap")
        assert_allclose(predict(ours.to_lightgbm(tool=tool)), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("model", "tool", "message"),
    [
        (random_model(2, categories=[3, 2**20]), None, "'Column_[25]' has category codes"),
        (random_model(0), "tvm", "one of 'shap', 'treelite', 'onnx'"),
        *((with_linear_leaves(random_model(0)), tool, "linear trees") for tool in BEYOND),
    ],
)
def test_exporting_says_what_cannot_be_expressed(model, tool, message):
    with pytest.raises(lgb.InputError, match=message):
        booster_of(model).to_lightgbm(tool=tool)


@pytest.mark.parametrize("way", ["train", "cv"])
def test_optuna_prunes_a_poor_trial(way):
    optuna = pytest.importorskip("optuna")
    pruning = pytest.importorskip("optuna_integration.lightgbm").LightGBMPruningCallback

    def objective(trial):
        params = {"learning_rate": trial.suggest_float("rate", 0.001, 1), "verbose": -1}
        data, callbacks = lgb.Dataset(X[:400], LEVEL[:400]), [pruning(trial, "l2")]
        if way == "cv":
            curves = lgb.cv(params, data, 6, nfold=2, stratified=False, callbacks=callbacks)
            return curves["valid l2-mean"][-1]
        valid = [data.create_valid(X[400:], LEVEL[400:])]
        return lgb.train(params, data, 6, valid, callbacks=callbacks).best_score["valid_0"]["l2"]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=2))
    for rate in (0.5, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, n_trials=2)
    good, poor = study.trials
    assert (good.state.name, good.intermediate_values[5]) == ("COMPLETE", good.value)
    assert (poor.state.name, list(poor.intermediate_values)) == ("PRUNED", [0, 1, 2])
