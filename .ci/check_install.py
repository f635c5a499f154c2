"""An installed gpu_gbm must hold every committed source file, and train, save and predict."""

import subprocess
from pathlib import Path

import numpy as np

import gpu_gbm as lgb

checkout, installed = Path(__file__).parents[1], Path(lgb.__file__).parent
assert checkout not in installed.parents, f"gpu_gbm was imported from {installed}"

command = ["git", "ls-files", "gpu_gbm", "cpu_fallback", "cuda_kernels"]
files = subprocess.check_output(command, cwd=checkout, text=True).splitlines()
missing = [file for file in files if not (installed / file.removeprefix("gpu_gbm/")).exists()]
assert not missing, f"left out of the package: {missing}"

x = np.random.default_rng(0).normal(size=(2000, 5))
y = x[:, 0] * x[:, 1] > 0
lgb.train({"objective": "binary"}, lgb.Dataset(x[:1500], y[:1500]), 50).save_model("model.txt")
accuracy = np.mean((lgb.Booster(model_file="model.txt").predict(x[1500:]) > 0.5) == y[1500:])
assert accuracy > 0.9, accuracy
print(f"{len(files)} files installed; test accuracy {accuracy:.3f}")
