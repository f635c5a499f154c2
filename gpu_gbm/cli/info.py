"""`gpu-gbm info` and `gpu-gbm demo`."""

import platform
from contextlib import nullcontext
from dataclasses import replace
from importlib import metadata
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gpu_gbm import __version__, devices
from gpu_gbm.errors import DeviceError, InputError
from gpu_gbm.params import Params

_LIBRARIES = ("numpy", "numba", "pyarrow", "scikit-learn", "cupy", "cuda-toolkit")
_TEST_EVERY = 5  # rows
_RANDOM_TABLES = 4


def info(settings: dict[str, Any], check: bool = False) -> None:
    print(f"gpu_gbm {__version__}, Python {platform.python_version()}, {platform.platform()}")
    installed = {package.name: package.version for package in metadata.distributions()}
    used = sorted(name for name in installed if name.partition("-cuda")[0] in _LIBRARIES)
    print("Libraries:", ", ".join(f"{name} {installed[name]}" for name in used))
    params = Params.parse(settings)
    print(f"cpu: {devices.cpu(params.num_threads).description}")
    for index in count():
        try:
            gpu = devices.select(replace(params, device_type="cuda", gpu_device_id=index)).backend
        except DeviceError as error:
            if index == 0:
                print(f"cuda: not usable, because {error.__cause__}")
            break
        print(f"{gpu.name}: {gpu.description}")
    print(f"Training would run on {devices.select(params).backend.name}")
    if check:
        _check_gpu(params)


def _check_gpu(params: Params) -> None:
    from gpu_gbm import selfcheck

    if params.device_type.lower() == "cpu":
        raise InputError("--check tests a GPU, so device_type cannot be cpu.")
    try:
        on_gpu = replace(params, device_type="cuda") if devices.takes_any_gpu(params) else params
        gpu = devices.select(on_gpu).backend
        cpu = devices.cpu(params.num_threads)
    except DeviceError as error:
        raise DeviceError(f"There is no GPU to check: {error.__cause__}.") from error
    print(f"\nChecking {gpu.name} against the CPU. A first run compiles the kernels of both.")
    checks = selfcheck.KERNELS | selfcheck.random_models(_RANDOM_TABLES)
    failures = 0
    for name, check in checks.items():
        print(f"{name}: ", end="", flush=True)  # so that a crash or a hang has a name too
        try:
            selfcheck.compare(check, cpu, gpu)
            print("ok")
        except Exception as error:  # noqa: BLE001 (CuPy's errors share no base)
            print(f"FAILED, {type(error).__name__}: {error}")
            failures += 1
    if failures:
        raise DeviceError(f"{failures} of {len(checks)} checks failed. Please report this output.")
    print(f"All {len(checks)} checks passed.")


def demo(settings: dict[str, Any], output: Path | None) -> None:
    from sklearn.datasets import load_breast_cancer

    from gpu_gbm.cli import outputs, predict, train

    print("Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, from UCI")
    table = load_breast_cancer()
    columns = dict(zip(table.feature_names.tolist(), table.data.T, strict=True))
    columns["diagnosis"] = table.target_names[table.target]
    is_test = np.arange(len(table.target)) % _TEST_EVERY == 0

    with nullcontext(output) if output else TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.csv", "test.csv", "model.txt")]
        if existing := [file for file in files if file.exists()]:
            raise InputError(f"{existing[0]} exists already. Choose another folder.")
        train_file, test_file, model_file = files
        train_file.parent.mkdir(parents=True, exist_ok=True)
        for file, rows in ((train_file, ~is_test), (test_file, is_test)):
            batch = [(name, values[rows]) for name, values in columns.items()]
            outputs.write_table([batch], file)
        print("\n$ gpu-gbm train train.csv --target diagnosis --output model.txt")
        train.train(settings, train_file, ["diagnosis"], model_file)
        print("\n$ gpu-gbm evaluate model.txt test.csv")
        predict.evaluate(settings, model_file, test_file)
