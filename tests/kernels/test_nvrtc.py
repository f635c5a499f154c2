"""NVRTC compiles every kernel for real cards, which needs no GPU.

Small end-to-end runs on the emulator supply the sources, with their macros and launch shapes.
A kernel that is in none of those sources fails the first test: add a run that reaches it.
"""

import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array

import gpu_gbm as lgb
from tests.emulator import machine, real
from tests.support.forcing import split, written
from tests.support.forests import (
    booster_of,
    chain,
    model_of,
    probing_data,
    random_model,
    with_linear_leaves,
)

KERNEL_FILES = sorted(Path(__file__).parents[2].glob("cuda_kernels/**/*.cu*"))
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # it adds these to ours
REGISTERS_PER_BLOCK = 65536
STATIC_SHARED_BYTES = 48 * 1024
H100, T4 = "cuda:0", "cuda:1"


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int
    shared_bytes: int


@cache
def compile_for(source, architecture):
    """What each kernel of `source` uses, by the assembler's report."""
    from gpu_gbm.cuda_kernels.source import OPTIONS

    nvrtc = real.cupy.cuda.nvrtc
    options = [*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    program = nvrtc.createProgram(source, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, options)
        report = nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    finally:
        nvrtc.destroyProgram(program)

    def total(pattern, text):
        return sum(map(int, re.findall(pattern, text)))

    _, *parts = re.split(r"Compiling entry function '(\w+)'", report)
    return {
        name: Usage(
            total(r"Used (\d+) registers", text),
            total(r"(\d+) bytes spill", text),
            total(r"(\d+) bytes smem", text),
        )
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def run(device, x, y, params, weight=None, categorical=()):
    data = lgb.Dataset(x, y, weight=weight, group=[len(y)], categorical_feature=list(categorical))
    valid = lgb.Dataset(x[:100], y[:100], group=[100], reference=data)
    params = {"device_type": device, "num_leaves": 4, "min_data_in_leaf": 5, "verbose": -1} | params
    model = lgb.train(params, data, 1, valid_sets=[valid])
    model.predict(x[:10])
    model.predict(x[:10], pred_leaf=True)
    model.predict(x[:10], pred_contrib=True)


def main_run():
    x = np.random.default_rng(0).normal(size=(300, 28)).astype(np.float32)
    run(H100, x, x[:, 0] > 0, {"objective": "binary", "metric": ["auc", "binary_logloss"]})


def other_runs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 3))
    x[:, 1], x[::7, 2] = rng.integers(0, 20, len(x)), np.nan
    run(H100, x, x[:, 0], {"objective": "regression"})
    run(H100, x, x[:, 0], {"objective": "regression"}, categorical=[1])
    run(H100, x, x[:, 0] > 0, {"objective": "binary"}, categorical=[1])
    shaped = {"boosting": "goss", "learning_rate": 2, "monotone_constraints": [1, 0, 0]}
    run(H100, x, x[:, 0], shaped, categorical=[1])
    with tempfile.TemporaryDirectory() as folder:
        forced = {"forcedsplits_filename": written(Path(folder), split(0, 0.5))}
        run(H100, x, x[:, 0] > 0, forced | {"objective": "binary"}, categorical=[1])
    costs = {f"cegb_penalty_feature_{kind}": [0, 0.01, 0.01] for kind in ("coupled", "lazy")}
    run(H100, x, x[:, 0] > 0, costs | {"objective": "binary"}, categorical=[1])
    together = {"objective": "binary", "device_type": H100, "num_leaves": 4, "verbose": -1}
    lgb.cv(together, lgb.Dataset(x, x[:, 0] > 0, categorical_feature=[1]), 1, nfold=2)
    run(H100, x, x[:, 0], {"objective": "quantile"})
    run(H100, x, x[:, 1], {"objective": "lambdarank"})
    multiclass = {"objective": "multiclass", "num_class": 3, "max_bin": 400, "min_data_in_bin": 1}
    run(T4, x, x[:, 1] % 3, multiclass, weight=rng.random(len(x)), categorical=[1])
    booster_of(model_of(chain(np.arange(70) % 3), 3), T4).predict(x[:2], pred_contrib=True)
    for features in (6, 900):  # keys that are staged, and keys that are not
        model = booster_of(random_model(6, features=features, iterations=60), H100)
        model.predict(csr_array(probing_data(6, 2, features=features)))
    booster_of(with_linear_leaves(random_model(6)), H100).predict(probing_data(6, 2))
    linear = {"linear_tree": True, "device_type": H100, "num_leaves": 4, "verbose": -1}
    for form in np.float32, np.float64:
        lgb.train(linear, lgb.Dataset(form(x), x[:, 0]), 2)
    one_hot = np.eye(8, dtype=np.float32)[rng.integers(0, 8, len(x))]
    for form in np.asarray, csc_array:
        lgb.Dataset(form(one_hot), params={"device_type": H100, "verbose": -1}).construct()
    approximate = {"device_type": H100, "verbose": -1, "max_conflict_rate": 0.01}
    lgb.Dataset(one_hot, params=approximate).construct()


@cache
def launches_of(runs):
    with machine.counting() as counted:
        runs()
    return counted.launches


def all_launches():
    return launches_of(main_run) | launches_of(other_runs)


def compiled(launches, architecture):
    """Every kernel in the sources of `launches`, whether it was launched or not."""
    for source in {launch.source for launch in launches}:
        yield from compile_for(source, architecture).items()


def assert_fit(launches, architecture):
    greedy = [
        (name, usage)
        for name, usage in compiled(launches, architecture)
        if usage.spilled_bytes or usage.shared_bytes > STATIC_SHARED_BYTES
    ]
    assert not greedy
    for launch in launches:
        usage = compile_for(launch.source, architecture)[launch.kernel]
        registers = -(-usage.registers // 8) * 8  # granted eight at a time
        assert registers * launch.threads <= REGISTERS_PER_BLOCK, (launch, usage)
        assert usage.shared_bytes + launch.shared_bytes <= launch.card.shared_bytes, (launch, usage)


def test_the_runs_compile_every_kernel(emulator):
    text = "".join(file.read_text() for file in KERNEL_FILES)
    declared = re.findall(r"__global__[^{;]*?\b([a-z]\w*)\s*\(", text)
    assert len(declared) == text.count("__global__")
    assert set(declared) == {name for name, _ in compiled(all_launches(), 90)}


@pytest.mark.parametrize("architecture", [90, 75])
def test_the_variants_fit_the_card(emulator, architecture):
    assert_fit(all_launches(), architecture)


@pytest.mark.parametrize("architecture", [80, 86, 89, 100, 120])
def test_the_main_variant_fits_the_card(emulator, architecture):
    assert_fit(launches_of(main_run), architecture)


def test_the_report_shows_spills_and_shared_memory():
    source = """extern "C" __global__ void __launch_bounds__(1024, 2) greedy(volatile double* x) {
      __shared__ double staged[1024];
      double held[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = x[i];
      staged[threadIdx.x] = held[0];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = held[63 - i] + staged[i];
    }"""
    usage = compile_for(source, 90)["greedy"]
    assert usage.spilled_bytes > 0
    assert (usage.registers, usage.shared_bytes) == (32, 8192)
