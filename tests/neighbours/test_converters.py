"""Treelite, and ONNX through onnxmltools. The cases left out are wrong with LightGBM too."""

import lightgbm as lgb
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from onnxmltools.convert.common.data_types import FloatTensorType

from tests.support import exchange
from tests.support.exchange import BEYOND, CASES, LEVEL, PROBES, X, trained


@pytest.mark.parametrize(
    ("tool", "case"),
    [(tool, case) for tool in ("treelite", "onnx") for case in CASES if case not in BEYOND[tool]],
)
def test_a_converted_booster_predicts_alike(tool, case):
    model = trained(lgb, case)
    loaded = lgb.Booster(model_str=model.model_to_string())
    for booster in model, loaded:
        converted = getattr(exchange, f"through_{tool}")(booster)
        assert_allclose(converted, model.predict(PROBES), rtol=0, atol=1e-5)


def test_treelite_loads_a_file_that_ends_at_the_best_iteration():
    model = lgb.LGBMRegressor(learning_rate=0.9, verbose=-1)
    stop = lgb.early_stopping(3, verbose=False)
    model.fit(X[:400], LEVEL[:400], eval_X=X[400:], eval_y=LEVEL[400:], callbacks=[stop])
    model.booster_.save_model("model.txt")
    converted = treelite.frontend.load_lightgbm_model("model.txt")
    assert converted.num_tree == model.best_iteration_ < 100
    assert_allclose(treelite.gtil.predict(converted, np.float64(X)).ravel(), model.predict(X))


@pytest.mark.parametrize("names", [["low", "high"], ["low", "mid", "high"]])
def test_onnx_gives_a_classifiers_labels_and_probabilities(names):
    y = np.array(names)[LEVEL.astype(int) % len(names)]
    model = lgb.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y, categorical_feature=[3])
    inputs = [("x", FloatTensorType([None, X.shape[1]]))]
    graph = onnxmltools.convert_lightgbm(model, initial_types=inputs).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    labels, rows = session.run(None, {"x": PROBES})
    assert_array_equal(labels, model.predict(PROBES))
    probabilities = [[row[name] for name in model.classes_] for row in rows]
    assert_allclose(probabilities, model.predict_proba(PROBES), atol=1e-5)
