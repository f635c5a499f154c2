"""Every tree begins with the splits of `forcedsplits_filename`, as in LightGBM."""

import json

import numpy as np
import pytest

import gpu_gbm as lgb
from gpu_gbm.errors import InputError
from tests.lightgbm.test_lightgbm_trees import few_values, field, lightgbm
from tests.support.forcing import split, written
from tests.support.problems import Problem, fields, smooth, trees

FILES = {
    "numerical": split(2, 11, split(0, 2), split(1, 3, None, split(3, 0))),
    "categorical": split(6, 3, None, split(4, 1, split(5, 2), split(2, 20))),
    "smaller than min_data_in_leaf": split(2, 0, split(6, 7), split(0, 1)),
    "a failure ends the forcing": split(0, 2, split(0, 3), split(1, 0, split(3, 0))),
}


def forced_problem(folder, root, **params):
    params |= {"forcedsplits_filename": written(folder, root)}
    return few_values(0, {"num_leaves": 10} | params, missing=True)


def assert_as_in_lightgbm(problem, device):
    ours, theirs = problem.train(device), problem.train_lightgbm(lightgbm)
    for name in ("split_feature", "left_child", "right_child", "leaf_count"):
        assert field(ours, name) == field(theirs, name)
    np.testing.assert_allclose(ours.predict(problem.x), theirs.predict(problem.x), atol=1e-6)
    gains = (np.array(fields(model, "split_gain", float))[:, 1:] for model in (ours, theirs))
    np.testing.assert_allclose(*gains, rtol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_same_trees_as_lightgbm(device, tmp_path, name):
    assert_as_in_lightgbm(forced_problem(tmp_path, FILES[name]), device)


@pytest.mark.parametrize(
    "params",
    [
        {"lambda_l1": 0.1, "lambda_l2": 0.3},
        {"zero_as_missing": True},
        {"feature_contri": [0, 0.5, 0.1, 1, 1, 1, 1]},
        {"cegb_penalty_split": 0.01, "cegb_penalty_feature_lazy": [0.05] * 7},
    ],
    ids=str,
)
def test_same_trees_as_lightgbm_beside_other_parameters(tmp_path, params):
    root = split(2, 11, split(0, 2), split(1, 3))
    assert_as_in_lightgbm(forced_problem(tmp_path, root, **params), "cpu")


@pytest.mark.parametrize(
    "params",
    [
        {"feature_fraction": 0.2},
        {"feature_fraction_bynode": 0.2, "extra_trees": True},
        {"grow_policy": "depthwise", "boosting": "dart"},
        {"objective": "multiclass", "num_class": 3, "bagging_fraction": 0.7},
    ],
    ids=str,
)
def test_every_tree_begins_with_them(device, tmp_path, params):
    problem = forced_problem(tmp_path, split(3, 0, None, split(1, 3, split(4, 1))), **params)
    problem.y = np.digitize(problem.y, [0, 1])
    features = field(problem.train(device, rounds=2), "split_feature")
    assert [tree[:3] for tree in features] == [[3, 1, 4]] * 2 * params.get("num_class", 1)


@pytest.mark.parametrize(("limit", "leaves"), [({"num_leaves": 3}, 3), ({"max_depth": 1}, 2)])
def test_the_limits_on_a_tree_hold(device, tmp_path, limit, leaves):
    model = forced_problem(tmp_path, FILES["numerical"], **limit).train(device, rounds=1)
    assert field(model, "split_feature") == [[2, 0][: leaves - 1]]


def test_a_table_too_small_to_split_otherwise(device, tmp_path):
    x = np.column_stack([np.arange(16) % 2, np.arange(16) // 8])
    root = split(0, 0.5, split(1, 0.5), split(1, 0.5))
    problem = Problem(x, x @ [1, 2], {"forcedsplits_filename": written(tmp_path, root)})
    np.testing.assert_allclose(problem.train(device, 1, learning_rate=1).predict(x), problem.y)


@pytest.mark.parametrize("method", ["basic", "intermediate"])
def test_a_monotone_constraint_wins(device, tmp_path, method):
    problem = smooth(columns=3, num_leaves=8, monotone_constraints_method=method)
    problem.y = problem.x[:, 1] - problem.x[:, 0]
    problem.params["forcedsplits_filename"] = written(tmp_path, split(2, 0, split(0, 0)))
    model = problem.train(device, monotone_constraints=[1, 0, 0])
    assert [tree[0] for tree in field(model, "split_feature")] == [2, 2, 2]
    assert np.all(model.predict(problem.x + np.array([1, 0, 0])) >= model.predict(problem.x))


def test_cv_and_continued_training(tmp_path):
    problem = forced_problem(tmp_path, FILES["numerical"], verbose=-1)
    resumed = lgb.train(problem.params, problem.dataset(), 1, init_model=problem.train(rounds=2))
    assert trees(resumed.model_to_string()) == trees(problem.file())
    results = lgb.cv(
        problem.params, problem.dataset(), 1, nfold=2, stratified=False, return_cvbooster=True
    )
    for fold in results["cvbooster"].boosters:
        assert field(fold, "split_feature")[0][:4] == [2, 0, 1, 3]


@pytest.mark.parametrize("impossible", [split(0, 99), split(6, 77), split(6, -1)], ids=str)
def test_a_split_that_no_tree_can_make_is_reported(tmp_path, capsys, impossible):
    expected = trees(forced_problem(tmp_path, split(2, 11)).file())
    problem = forced_problem(tmp_path, split(2, 11, impossible, split(3, 0)))
    assert trees(problem.file(verbose=0)) == expected
    assert "root.left and the splits after it are not forced" in "".join(capsys.readouterr())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_names(tmp_path, encoding):
    path = tmp_path / "splits.json"
    path.write_text(json.dumps(split("größe", 0) | {"left": {}, "note": "why"}), encoding)
    problem = smooth(columns=3)
    data = lgb.Dataset(problem.x, problem.y, feature_name=["a", "b", "größe"])
    model = lgb.train({"forced_splits": path, "verbose": -1}, data, 1)
    assert field(model, "split_feature")[0][0] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read: No such file"),
        (b"", "not valid JSON"),
        (b"\xff\xfa\xfd", "not valid JSON"),
        (b'{"feature": 0,\n "threshold": 1,}', "not valid JSON.*line 2"),
        (b"[1]", "root must be an object"),
        (b'{"feature": 0}', "root must have 'feature' and 'threshold'"),
        (b'{"feature": 0, "treshold": 1}', "Did you mean 'threshold'"),
        (b'{"feature": 0, "threshold": 1, "Left": {}}', "Did you mean 'left'"),
        (b'{"feature": 0, "threshold": "1"}', "root.threshold must be a finite number"),
        (b'{"feature": 0, "threshold": NaN}', "finite number"),
        (b'{"feature": 0.5, "threshold": 1}', "number or name"),
        (b'{"feature": -1, "threshold": 1}', "columns are 0 to 3"),
        (b'{"feature": 0, "threshold": 1, "right": {"feature": 4, "threshold": 1}}', "right has 4"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    path = tmp_path / "splits.json"
    if text is not None:
        path.write_bytes(text)
    with pytest.raises(InputError, match=f"forcedsplits_filename .*splits.json.*{message}"):
        smooth().train(forcedsplits_filename=path)
