"""A new process imports only what its job needs, since imports are most of a short run."""

from tests.support.processes import python

FIT = """
import sys, numpy as np, gpu_gbm as lgb
x = np.random.default_rng(0).random((60, 2))
params = {{"objective": "binary", "num_leaves": 2, "device_type": "{device}", "verbose": -1}}
data = lgb.Dataset(x, x[:, 0] > 0.5)
booster = lgb.train(params, data, 1, [data.create_valid(x, x[:, 1] > 0.5)])
booster.predict(x[:1]), booster.model_to_string()
print(booster.device, *sorted({modules} & sys.modules.keys()))
"""


def test_a_fit_on_the_gpu_does_not_import_numba(emulator):
    script = FIT.format(device="cuda", modules={"numba", "llvmlite"})
    done = python("-c", "from tests.emulator import install; install()" + script)
    assert done.stdout.split() == ["cuda:0"]


def test_a_later_fit_on_the_cpu_imports_no_compiler_and_no_frame_library():
    modules = {"numba.np.linalg", "scipy.linalg", "scipy.sparse", "narwhals", "pyarrow", "sklearn"}
    script = FIT.format(device="cpu", modules=modules)
    python("-c", script)  # fills the cache
    assert python("-c", script).stdout.split() == ["cpu"]
