import json
import os
import subprocess
import sys
from pathlib import Path

import lightgbm as lgb
import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

# Prints the real LightGBM's predictions, from each folder and by both of MLflow's loaders.
SERVER = """
import json, sys
sys.modules["gpu_gbm"] = None
import mlflow, pandas
rows = pandas.read_parquet("rows.parquet")
loaders = mlflow.lightgbm.load_model, mlflow.pyfunc.load_model
results = [[load(path).predict(rows).tolist() for load in loaders] for path in sys.argv[1:]]
print(json.dumps(results))
"""


@pytest.fixture(scope="module", autouse=True)
def _store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/runs.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("sales", folder.as_uri()))


@pytest.fixture
def autolog(caplog):
    """Autologging turns its own failures into warnings."""
    logger = mlflow.lightgbm._logger.parent
    logger.addHandler(caplog.handler)
    mlflow.lightgbm.autolog()
    yield
    mlflow.lightgbm.autolog(disable=True)
    logger.removeHandler(caplog.handler)
    messages = [record.getMessage() for record in caplog.get_records("call")]
    assert [text for text in messages if "error" in text or "Failed" in text] == []


def requirements(uri):
    lines = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text().splitlines()
    assert not any("gbm" in line.replace("lightgbm", "") for line in lines)
    return lines


def logged_model(run):
    (output,) = run.outputs.model_outputs
    return f"models:/{output.model_id}"


def test_autolog_records_train(sales, autolog):
    data, history = lgb.Dataset(sales.X, sales.y), {}
    model = lgb.train(
        {"objective": "regression", "learning_rate": 0.5, "verbose": -1},
        data,
        valid_sets=[data.create_valid(sales.X_test, sales.y_test)],
        callbacks=[lgb.early_stopping(3), lgb.record_evaluation(history)],
    )
    run, client = mlflow.get_run(mlflow.last_active_run().info.run_id), mlflow.MlflowClient()
    assert (run.data.params["learning_rate"], run.data.params["num_boost_round"]) == ("0.5", "100")
    assert run.data.metrics["best_iteration"] == model.best_iteration
    curve = sorted(client.get_metric_history(run.info.run_id, "valid_0-l2"), key=lambda m: m.step)
    assert [metric.value for metric in curve[:-1]] == history["valid_0"]["l2"]
    assert len(run.inputs.dataset_inputs) == 2
    gains = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/feature_importance_gain.json")
    assert sorted(gains, key=gains.get) == ["noise", "shelf_space", "region", "price"]

    uri = logged_model(run)
    assert f"lightgbm=={lgb.__version__}" in requirements(uri)
    loaded = mlflow.lightgbm.load_model(uri)
    assert_array_equal(loaded.predict(sales.X_test), model.predict(sales.X_test))


def test_autolog_records_an_estimator(sales, autolog):
    X, X_test = sales.X.drop(columns="region"), sales.X_test.drop(columns="region")
    model = lgb.LGBMClassifier(n_estimators=5, num_leaves=7, verbose=-1)
    model.fit(X, sales.y > 1, eval_X=X_test, eval_y=sales.y_test > 1)
    run = mlflow.get_run(mlflow.last_active_run().info.run_id)
    assert (run.data.params["num_leaves"], run.data.params["objective"]) == ("7", "binary")
    loss = model.evals_result_["valid_0"]["binary_logloss"][-1]
    assert run.data.metrics["valid_0-binary_logloss"] == loss

    uri = logged_model(run)
    assert f"lightgbm=={lgb.__version__}" in requirements(uri)
    assert_array_equal(mlflow.lightgbm.load_model(uri).predict_proba(X), model.predict_proba(X))
    assert_array_equal(mlflow.pyfunc.load_model(uri).predict(X), model.predict(X))


def test_logged_models_load_here_and_where_there_is_only_lightgbm(sales):
    settings = {"n_estimators": 10, "verbose": -1}
    regressor = lgb.LGBMRegressor(**settings).fit(sales.X, sales.y)
    grades = np.digitize(sales.y, [0, 3]) * 10
    classifier = lgb.LGBMClassifier(**settings).fit(sales.X, grades)
    forms = [(regressor.booster_, "skops"), (regressor, "skops"), (classifier, "cloudpickle")]
    folders, expected = [], []
    for model, form in [*forms, (classifier, "skops")]:
        with mlflow.start_run():
            logged = mlflow.lightgbm.log_model(
                model,
                name="model",
                serialization_format=form,
                pip_requirements=["lightgbm"],  # inferring them takes seconds
            )
        folders.append(mlflow.artifacts.download_artifacts(logged.model_uri))
        expected.append([model.predict(sales.X_test)] * 2)
        loaded = mlflow.lightgbm.load_model(logged.model_uri)
        assert type(loaded) is type(model)
        assert_array_equal(loaded.predict(sales.X_test), model.predict(sales.X_test))

    sales.X_test.to_parquet("rows.parquet")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    printed = subprocess.check_output([sys.executable, "-c", SERVER, *folders], env=environment)
    assert_allclose(json.loads(printed.splitlines()[-1]), expected, rtol=1e-12)
