"""Time new processes on the small workload, from import to prediction.

The first has empty caches, and so compiles its kernels. Then the command trains on the same table
as a Parquet file, beside a script that does so with pandas and LightGBM.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from bench import bars, variants, workloads

REPEATS = 3  # of a warm run; the fastest counts

SCRIPT = """
import numpy as np, {package} as lgb
x, y = np.load("x.npy"), np.load("y.npy")
lgb.train({{"device_type": "{device}", "verbose": -1}}, lgb.Dataset(x, y), {trees}).predict(x)
"""
PEER_COMMAND = """
import lightgbm as lgb, pandas as pd
x = pd.read_parquet("table.parquet")
y, rows = x.pop("target"), len(x) * 4 // 5
train, valid = lgb.Dataset(x[:rows], y[:rows]), lgb.Dataset(x[rows:], y[rows:])
params = {{"objective": "regression", "verbose": -1}}
lgb.train(params, train, {trees}, [valid]).save_model("peer.txt")
"""


def _seconds(folder: Path, *arguments: str, repeats: int = REPEATS) -> float:
    caches = {name: str(folder / name) for name in ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")}
    paths = {"CUDA_CACHE_PATH": str(folder / "cuda"), "PYTHONPATH": str(Path(__file__).parents[1])}
    command, environment, times = [sys.executable, *arguments], os.environ | caches | paths, []
    for _ in range(repeats):
        start = perf_counter()
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        times.append(perf_counter() - start)
    return min(times)


def _write_table(folder: Path, scale: float) -> None:
    work = workloads.make("small", scale)
    x, y = work.x[: work.train_rows], work.y[: work.train_rows]
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    pd.DataFrame(x).add_prefix("x").assign(target=y).to_parquet(folder / "table.parquet")


def main(arguments: Sequence[str] | None = None) -> int:
    options = variants.new_parser("startup", __doc__).parse_args(arguments)
    device, trees = options.device, options.trees
    ours = SCRIPT.format(package="gpu_gbm", device=device, trees=trees)
    theirs = SCRIPT.format(package="lightgbm", device="cpu", trees=trees)
    command = ["-m", "gpu_gbm", "train", "table.parquet", "--target", "target"]
    command += [f"device_type={device}", f"num_iterations={trees}"]
    with tempfile.TemporaryDirectory() as name:
        _write_table(folder := Path(name), options.scale)
        first, warm = _seconds(folder, "-c", ours, repeats=1), _seconds(folder, "-c", ours)
        peer, commanded = _seconds(folder, "-c", theirs), _seconds(folder, *command)
        scripted = _seconds(folder, "-c", PEER_COMMAND.format(trees=trees))

    runs = [
        ("Script, first run", first, peer, bars.FIRST_RUN_SECONDS),
        ("Script, later runs", warm, peer, bars.LATER_RUN_SECONDS),
        ("`gpu-gbm train`", commanded, scripted, scripted),
    ]
    rows = [
        [run, f"{own:.2f}", f"{other:.2f}", f"{bar:.3g} s: {bars.verdict(own <= bar)}"]
        for run, own, other, bar in runs
    ]
    print(variants.Runner(device, trees), end="\n\n")
    print(variants.markdown(["Run", "gpu_gbm, s", "LightGBM, s", "Bar"], rows), end="")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
