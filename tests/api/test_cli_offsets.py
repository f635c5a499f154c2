"""A model that the command trains with an exposure or an offset is served with it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_squared_error

import gpu_gbm as lgb
from gpu_gbm.cli import main

rng = np.random.default_rng(0)
POLICIES = pd.DataFrame({"age": rng.integers(18, 80, 400), "years": rng.uniform(0.1, 3, 400)})
POLICIES.insert(1, "claims", rng.poisson(POLICIES["years"] * 40 / POLICIES["age"]))
POLICIES["power"] = rng.normal(size=400)
OFFSETS = np.log(POLICIES["years"])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POLICIES.to_csv("all.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture
def model(run):
    line = "train all.csv -t claims --exposure years --valid all.csv -o model.txt num_trees=8"
    assert "Task: poisson" in run(line)
    return lgb.Booster(model_file="model.txt")


def predicted(run, line):
    run(f"predict model.txt {line} -o out.parquet")
    return pd.read_parquet("out.parquet")["prediction"]


def test_it_trains_what_python_does(model):
    rows = lgb.Dataset(POLICIES[["age", "power"]], POLICIES["claims"], init_score=OFFSETS)
    same = lgb.train({"objective": "poisson", "verbose": -1}, rows, model.current_iteration())
    np.testing.assert_array_equal(model.predict(POLICIES), same.predict(POLICIES))


def test_every_command_applies_the_exposure(run, model):
    expected = model.predict(POLICIES, init_score=OFFSETS)
    POLICIES.drop(columns="claims").to_parquet("new.parquet", row_group_size=150)
    for path in "all.csv", "new.parquet":
        np.testing.assert_array_equal(predicted(run, path), expected)
        np.testing.assert_array_equal(model.predict(path), expected)
    run("task=predict data=all.csv input_model=model.txt output_result=out.txt")
    np.testing.assert_array_equal(np.loadtxt("out.txt"), expected)
    run("explain model.txt new.parquet -o shap.csv")
    np.testing.assert_allclose(np.exp(pd.read_csv("shap.csv").sum(axis=1)), expected)
    score = float(run("evaluate model.txt all.csv metric=l2").split()[-1])
    assert score == pytest.approx(mean_squared_error(POLICIES["claims"], expected), rel=1e-3)


@pytest.mark.parametrize("task", ["train", "refit"])
def test_more_training_keeps_the_exposure(run, model, task):
    line = f"task={task} data=rows.csv label=name:claims objective=poisson input_model=model.txt"
    POLICIES.to_csv("rows.csv", index=False)
    run(f"{line} num_trees=2 output_model=told.txt exposure_column=name:years")
    run(f"{line} num_trees=2 output_model=untold.txt")
    assert Path("untold.txt").read_text() == Path("told.txt").read_text()


def test_lightgbm_loads_the_model_and_predicts_the_rate(model):
    theirs = pytest.importorskip("lightgbm").Booster(model_file="model.txt")
    np.testing.assert_allclose(theirs.predict(POLICIES[["age", "power"]]), model.predict(POLICIES))


def test_without_the_column_it_must_be_told_what_to_do(run, model):
    POLICIES.rename(columns={"years": "term"}).to_csv("new.csv", index=False)
    assert "exposure is the column 'years', which new.csv lacks" in run(
        "predict model.txt new.csv", status=1
    )
    expected = model.predict(POLICIES, init_score=OFFSETS)
    np.testing.assert_array_equal(predicted(run, "new.csv --exposure term"), expected)
    for opt_out in "--exposure=", "exposure_column=":
        np.testing.assert_array_equal(predicted(run, f"new.csv {opt_out}"), model.predict(POLICIES))


def test_a_file_without_a_header_has_its_offset_by_number(run):
    POLICIES.to_csv("plain.csv", index=False, header=False)
    run("train plain.csv -t 1 --offset 1 -o model.txt objective=regression num_trees=5")
    model = lgb.Booster(model_file="model.txt")
    expected = model.predict(POLICIES[["age", "power"]].to_numpy()) + POLICIES["years"]
    POLICIES.drop(columns="claims").to_csv("new.csv", index=False, header=False)
    for path in "plain.csv", "new.csv":
        np.testing.assert_array_equal(predicted(run, path), expected)
    POLICIES[["age", "power"]].to_csv("bare.csv", index=False, header=False)
    assert "which bare.csv lacks" in run("predict model.txt bare.csv", status=1)


@pytest.mark.parametrize(
    ("years", "options", "message"),
    [
        (0, "", "must be finite and above 0, but row 3 has 0"),
        (np.nan, "", "must be finite and above 0, but row 3 has nan"),
        (1, "objective=binary", "An exposure needs objective poisson, tweedie or gamma"),
    ],
)
def test_a_bad_exposure_is_named(run, years, options, message):
    table = POLICIES.assign(claims=POLICIES["claims"].clip(0, 1))
    table.loc[2, "years"] = years
    table.to_csv("bad.csv", index=False)
    assert message in run(f"train bad.csv -t claims --exposure years {options}", status=1)
