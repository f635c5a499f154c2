"""A first run compiles no more than it needs, and `gpu-gbm warm-up` does so ahead of it."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_gbm
from gpu_gbm.cli import main
from gpu_gbm.cpu_fallback.jit import helper, kernel
from gpu_gbm.cpu_fallback.tree import expansion

LATER_RUN = """
import numpy as np, gpu_gbm
from numba.core import event
x = np.random.default_rng(0).integers(0, 9, (500, 3)).astype(float)
with event.install_recorder("numba:compile") as compiled:
    for more in {}, {"categorical_feature": "1"}, {"monotone_constraints": [1, 0, 0]}:
        params = {"objective": "binary", "device_type": "cpu", "verbose": -1} | more
        gpu_gbm.train(params, gpu_gbm.Dataset(x, x[:, 0] > 4), 3).predict(x)
assert not compiled.buffer, [started.data for _, started in compiled.buffer]
"""


def test_nothing_is_left_to_compile_after_a_warm_up(capsys):
    assert main(["warm-up", "device=cpu"]) == 0
    assert capsys.readouterr().out.count("Compiling kernels for cpu") == 1
    subprocess.run([sys.executable, "-c", LATER_RUN], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("params", "variant"),
    [
        ({"feature_fraction": 0.5, "lambda_l1": 1}, (None, None)),
        ({"categorical_feature": "1"}, (True, None)),
        ({"max_bin": 400, "min_data_in_bin": 1}, (True, None)),
        ({"monotone_constraints": [1, 0, 0, 0]}, (True, True)),
        ({"feature_fraction_bynode": 0.5}, (True, True)),
    ],
)
def test_a_fit_takes_the_smallest_growth_kernel_that_serves_it(monkeypatch, params, variant):
    taken, run_phases = set(), expansion.run_phases

    def record(*arguments):
        taken.add(arguments[-2:])
        return run_phases(*arguments)

    monkeypatch.setattr(expansion, "run_phases", record)
    x = np.random.default_rng(0).uniform(0, 5, (1000, 4))
    x[:, 1], x[:, 3] = x[:, 1] // 1, 7
    gpu_gbm.train(params | {"device_type": "cpu", "verbose": -1}, gpu_gbm.Dataset(x, x[:, 0]), 1)
    assert taken == {variant}


@pytest.mark.parametrize("collects", [True, False])
def test_a_helper_is_compiled_once_and_the_collector_is_left_as_it_was(collects):
    @helper
    def twice(number):
        return 2 * number

    def total(number):
        return twice(1) + twice(2) + twice(number)

    (gc.enable if collects else gc.disable)()
    try:
        assert kernel(total)(3) == 12
        assert gc.isenabled() == collects
    finally:
        gc.enable()
    assert len(twice.signatures) == 1
