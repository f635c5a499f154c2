"""Serve a model with ONNX Runtime. Needs lightgbm, onnxmltools and onnxruntime."""

from pathlib import Path

import numpy as np
import onnxmltools
import onnxruntime
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import load_diabetes

import gpu_gbm as lgb

X, y = load_diabetes(return_X_y=True, scaled=False)
X = X.astype(np.float32)  # the type that the ONNX graph takes
model = lgb.train({"objective": "regression", "num_leaves": 8}, lgb.Dataset(X, y), 30)

graph = onnxmltools.convert_lightgbm(
    model.to_lightgbm(tool="onnx"),  # raises if the converter would get this model wrong
    initial_types=[("features", FloatTensorType([None, X.shape[1]]))],
)
Path("diabetes.onnx").write_bytes(graph.SerializeToString())

session = onnxruntime.InferenceSession("diabetes.onnx", providers=["CPUExecutionProvider"])
(served,) = session.run(None, {"features": X})
print(f"Largest difference from gpu_gbm: {np.abs(served[:, 0] - model.predict(X)).max():.6f}")
