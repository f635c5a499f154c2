"""Parameters that name columns give the model file of their positional form."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpu_gbm as lgb
from gpu_gbm.cli import main
from gpu_gbm.errors import InputError
from tests.support.problems import smooth, trees

# By name, as text, and by position.
FORMS = {
    "monotone_constraints": ({"debt": -1, "age": 1}, "age:1, debt:-1", [1, 0, -1, 0]),
    "interaction_constraints": (
        [["age", "net income"], ["debt", 3]],
        "[age,net income],[debt,3]",
        [[0, 1], [2, 3]],
    ),
    "feature_contri": ({"net income": 0.5, 3: 2}, "net income:0.5,3:2", [1, 0.5, 1, 2]),
    "max_bin_by_feature": ({"age": 4}, "age:4", [4, 30, 30, 30]),
    "cegb_penalty_feature_coupled": ({"debt": 9}, "debt:9", [0, 0, 9, 0]),
    "cegb_penalty_feature_lazy": ({"time:2": 0.01}, "time:2:0.01", [0, 0, 0, 0.01]),
}
NAMED, TEXT, POSITIONAL = (
    {name: forms[at] for name, forms in FORMS.items()} | {"max_bin": 30, "verbose": -1}
    for at in range(3)
)
X = pd.DataFrame(smooth().x, columns=["age", "net income", "debt", "time:2"])
Y = smooth().y


def file(params, data=None):
    return lgb.train(params, data or lgb.Dataset(X, Y), 3).model_to_string()


@pytest.mark.parametrize("params", [NAMED, TEXT], ids=["objects", "text"])
def test_train(params):
    assert file(params) == file(POSITIONAL)
    assert file({}, lgb.Dataset(X, Y, params=params).construct()) == file(POSITIONAL)


def test_lightgbm_reads_the_positional_form():
    params = pytest.importorskip("lightgbm").Booster(model_str=file(NAMED)).params
    assert {name: params[name] for name in FORMS} == {name: POSITIONAL[name] for name in FORMS}


def test_cv():
    named, positional = (
        lgb.cv(params, lgb.Dataset(X, Y), 3, nfold=2, stratified=False)
        for params in (NAMED, POSITIONAL)
    )
    assert named == positional


def test_an_estimator_follows_the_columns_of_each_fit():
    model = clone(lgb.LGBMRegressor(n_estimators=3, **NAMED)).fit(X, Y)
    assert trees(model.booster_.model_to_string()) == trees(file(POSITIONAL))
    model.fit(X[X.columns[::-1]], Y)
    assert model.booster_.dump_model()["monotone_constraints"] == [0, -1, 0, 1]


def test_the_command(tmp_path):
    X.assign(y=Y).to_csv(tmp_path / "rows.csv", index=False)

    def trained(params):
        pairs = [f"{name}={params[name]}" for name in FORMS]
        path = tmp_path / "model.txt"
        options = ["--target", "y", "--output", str(path)]
        assert not main(
            ["train", str(tmp_path / "rows.csv"), *options, *pairs, "max_bin=30", "n_iter=3"]
        )
        return path.read_text()

    as_text = {name: str(own)[1:-1] for name, own in POSITIONAL.items()}
    assert trained(TEXT) == trained(as_text)


def test_later_changes_refit_and_a_saved_dataset(tmp_path):
    def results(params):
        booster = lgb.Booster(params, data := lgb.Dataset(X, Y, params=params))
        booster.reset_parameter({"min_data_in_leaf": 5, "fc": params["feature_contri"]})
        booster.update()
        refitted = booster.refit(X, -Y, mc=params["monotone_constraints"])
        data.save_binary(tmp_path / "rows.bin")
        saved = file({}, lgb.Dataset(tmp_path / "rows.bin"))
        return booster.model_to_string(), refitted.model_to_string(), saved

    assert results(NAMED) == results(POSITIONAL)


def test_an_array_has_the_names_of_the_model_that_it_continues():
    first = lgb.Booster(model_str=file(NAMED))
    named, positional = (
        lgb.train(params, lgb.Dataset(X.to_numpy(), Y), 1, init_model=first).predict(X)
        for params in (NAMED, POSITIONAL)
    )
    np.testing.assert_array_equal(named, positional)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mc": {"dept": 1, "Age": 1}}, "monotone_constraints: Unknown column 'dept'"),
        ({"mc": {"debts": 1}}, "Unknown column 'debts'. Did you mean 'debt'"),
        ({"interaction_constraints": [["Age"]]}, "interaction_constraints: .* Did you mean 'age'"),
        ({"max_bin_by_feature": {4: 9}}, "has 4, but the columns are 0 to 3"),
        ({"mc": {"age": 1, 0: -1}}, "two entries for one column"),
        ({"mc": {"age": 2}}, "-1, 0 or 1"),
        ({"mc": {"age": "up"}}, "a list of integers, or a dict of them by column"),
        ({"mc": "age:1,age:-1"}, "or a dict of them by column"),
        ({"mc": "age:1,-1"}, "or a dict of them by column"),
        ({"interaction_constraints": "[age,debt"}, "lists of column numbers or names"),
    ],
)
def test_mistakes_are_explained(params, message):
    with pytest.raises(InputError, match=message):
        file(params)
