"""The `cegb_` penalties, against LightGBM and against their definition in plain NumPy."""

import numpy as np
import pytest

import gpu_gbm as lgb
from gpu_gbm.errors import InputError
from tests.lightgbm.test_lightgbm_trees import assert_same_trees, few_values, field
from tests.reference_grower import best_split
from tests.support.forcing import split, written
from tests.support.problems import fields, smooth, trees
from tests.training.test_reference_grower import LOOSE

SPLIT, COUPLED, LAZY = (
    "cegb_penalty_split",
    *(f"cegb_penalty_feature_{kind}" for kind in ("coupled", "lazy")),
)
COSTS = {COUPLED: [30, 300, 0, 10, 60, 900, 200], LAZY: [0.02, 0.1, 0.05, 0, 0.01, 0.05, 0.2]}


@pytest.mark.parametrize(
    "params",
    [
        {SPLIT: 0.05},
        {SPLIT: 0.01, "cegb_tradeoff": 3, "feature_contri": [1, 0.5, 2, 1, 1, 0.2, 0.7]},
        {LAZY: COSTS[LAZY]},
        {LAZY: COSTS[LAZY], SPLIT: 0.02, "cegb_tradeoff": 0.5},
        {LAZY: COSTS[LAZY], "monotone_constraints": [1, 1, 0, 0, 0, 0, 0], "monotone_penalty": 0.7},
        # When a feature is first used, LightGBM adds its coupled penalty to its gain in the other
        # leaves, where it was never taken off. So only trees of one split can be compared.
        COSTS | {"num_leaves": 2, "learning_rate": 0.7},
    ],
    ids=lambda params: " ".join(params),
)
def test_same_trees_as_lightgbm(params):
    assert_same_trees(few_values(1, params | {"max_depth": 3}, missing=True))


def grow_by_definition(x, g, params, has_paid):
    """One tree's features, gains and rows' leaves. Updates `has_paid[row, feature]`."""

    def offers(leaf, rows):
        for feature in range(x.shape[1]):
            if best := best_split(x[rows][:, [feature]], g[rows], np.ones(len(rows)), params):
                cost = params[SPLIT] * len(rows)
                cost += params[COUPLED][feature] * (not has_paid[:, feature].any())
                cost += params[LAZY][feature] * np.sum(~has_paid[rows, feature])
                yield params["cegb_tradeoff"] * cost - best.gain, feature, leaf, best.goes_left

    row_leaves, features, gains = np.zeros(len(x), int), [], []
    for new in range(1, params["num_leaves"]):
        leaves = (np.flatnonzero(row_leaves == leaf) for leaf in range(new))
        found = [offer for leaf, rows in enumerate(leaves) for offer in offers(leaf, rows)]
        loss, feature, leaf, goes_left = min(found, default=(0, 0, 0, None))
        if loss >= 0:
            break
        rows = np.flatnonzero(row_leaves == leaf)
        has_paid[rows, feature], row_leaves[rows[~goes_left]] = True, new
        features.append(feature)
        gains.append(-loss)
    return features, gains, row_leaves


@pytest.mark.parametrize("seed", range(6))
def test_trees_are_those_of_the_definition(device, seed):
    """Two classes, of which the second finds paid what the first has used."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4, (400, 6)).astype(float)
    effects = np.sin(x @ rng.normal(0, 0.3, (6, 2))) + x @ rng.normal(0, 0.3, (6, 2))
    g = np.rint(4096 * (effects + 0.3 * rng.normal(size=(400, 2)))) / 4096
    params = LOOSE | {"num_leaves": 9, "min_data_in_leaf": 10, "cegb_tradeoff": 0.7, SPLIT: 0.01}
    params |= {COUPLED: 12 * rng.random(6), LAZY: 0.1 * rng.random(6) * (seed % 2)}
    settings = {"objective": lambda *_: (g, np.ones_like(g)), "num_class": 2, "metric": "None"}
    model = lgb.train(params | settings | {"device": device}, lgb.Dataset(x, g[:, 0]), 2)
    leaves, has_paid = model.predict(x, pred_leaf=True), np.zeros(x.shape, bool)
    for tree in range(4):
        features, gains, row_leaves = grow_by_definition(x, g[:, tree % 2], params, has_paid)
        assert field(model, "split_feature")[tree] == features
        np.testing.assert_allclose(fields(model, "split_gain", float)[tree], gains, rtol=1e-5)
        np.testing.assert_array_equal(leaves[:, tree], row_leaves)


def test_lazy_penalties_past_the_first_64_features(device):
    problem = few_values(1, {"num_leaves": 6}, missing=True, rows=900)
    expected = problem.train(**COSTS).predict(problem.x)
    problem.x = np.hstack([np.zeros((900, 60)), problem.x])
    problem.categorical = [64, 65, 66]
    costs = {name: [1] * 60 + own for name, own in COSTS.items()}
    np.testing.assert_array_equal(problem.train(device, **costs).predict(problem.x), expected)


def test_a_forced_split_gets_its_feature_for_nothing(device, tmp_path):
    problem = smooth(columns=3, num_leaves=6, **{COUPLED: [1e6, 1e6, 1e6]})
    problem.y = problem.x[:, 0] + problem.x[:, 1]
    root = split(2, 0, split(0, 1))
    model = problem.train(device, 1, forcedsplits_filename=written(tmp_path, root))
    assert field(model, "split_feature") == [[2, 0, 0, 0, 0]]


@pytest.mark.parametrize("params", [{}, {"bagging_fraction": 0.5}, {"boosting": "dart"}], ids=str)
def test_a_fit_that_goes_on_remembers_what_is_paid(device, params):
    problem = few_values(1, COSTS | params | {"num_leaves": 6}, missing=True, rows=1500)
    params = problem.params | {"device_type": device, "verbose": -1}
    first = lgb.Booster(model_str=problem.file(device, rounds=2))
    resumed = lgb.train(params, problem.dataset(), 2, init_model=first)
    assert trees(resumed.model_to_string()) == trees(problem.file(rounds=4))


def test_rollback_refunds_and_new_parameters_do_not(device):
    problem = few_values(1, COSTS | {"num_leaves": 6}, missing=True, rows=1500)
    booster = lgb.Booster(problem.params | {"device_type": device}, problem.dataset())
    booster.update()
    booster.rollback_one_iter()
    booster.update()
    booster.reset_parameter({"max_depth": 50})
    booster.update()
    expected = problem.train(rounds=2)
    np.testing.assert_allclose(*(fields(m, "split_gain", float) for m in (booster, expected)), 1e-5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({COUPLED: [1, 2]}, "coupled has 2 entries, for 4"),
        ({LAZY: [1, 2, -1, 0]}, "lazy must be finite, and not negative"),
        ({LAZY: [1, 2, np.inf, 0]}, "lazy must be finite"),
        ({SPLIT: -1}, "split must be >= 0"),
    ],
)
def test_bad_penalties_are_explained(params, message):
    with pytest.raises(InputError, match=message):
        smooth().train(**params)
