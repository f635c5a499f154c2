"""Refitting against LightGBM's, from the same model file."""

import numpy as np
import pytest

from gpu_gbm.boosting.refit import refit
from gpu_gbm.model import reader
from gpu_gbm.params import Params
from tests.losses import problem_for, targets_of

lightgbm = pytest.importorskip("lightgbm")


def leaf_values(backend, booster, new, decay_rate):
    model = reader.from_text(booster.model_to_string())
    leaves = backend.to_device(booster.predict(new.x, pred_leaf=True).astype(np.int32))
    targets = targets_of(backend, new.y, new.weight, new.group)
    arguments = Params.parse(new.params), model.forest, model.base_scores, targets, leaves
    return refit(backend, *arguments, decay_rate).leaves["value"]


@pytest.mark.parametrize(
    ("objective", "settings"),
    [
        ("regression", {"lambda_l1": 3, "lambda_l2": 20, "max_delta_step": 1}),
        ("binary", {}),
        ("multiclass", {}),
        ("lambdarank", {}),
    ],
)
def test_leaves_are_lightgbms_on_both_devices(cpu, cuda, objective, settings):
    booster = problem_for(objective, **settings).train_lightgbm(lightgbm)
    new = problem_for(objective, weighted=True, seed=1, **settings)
    theirs = booster.refit(new.x, new.y, 0.4, weight=new.weight, group=new.group)
    expected = reader.from_text(theirs.model_to_string()).forest.leaves["value"]
    found = leaf_values(cpu, booster, new, 0.4)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_array_equal(leaf_values(cuda, booster, new, 0.4), found)


def test_the_first_tree_steps_from_the_base_score(cpu):
    """From 0, as in LightGBM, the step toward counts in the thousands would overflow."""
    problem = problem_for("poisson")
    problem.y *= 3000
    booster = problem.train()
    first_tree = leaf_values(cpu, booster, problem, 0.0)[:4]
    assert np.abs(first_tree - np.log(problem.y.mean())).max() < 1
