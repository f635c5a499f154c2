"""Serve a model with ONNX Runtime. Needs onnx and onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from sklearn.datasets import load_diabetes

import gpu_gbm as lgb

X, y = load_diabetes(return_X_y=True, scaled=False)
X = X.astype(np.float32)  # the type that the graph takes, unless you ask for float64
model = lgb.train({"objective": "regression", "num_leaves": 8}, lgb.Dataset(X, y), 30)
onnx.save(model.to_onnx(), "diabetes.onnx")

session = onnxruntime.InferenceSession("diabetes.onnx", providers=["CPUExecutionProvider"])
(served,) = session.run(None, {"features": X})
print(f"Largest difference from gpu_gbm: {np.abs(served[:, 0] - model.predict(X)).max():.6f}")
