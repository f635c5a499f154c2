"""Time forced splits, forced bins and CEGB beside LightGBM, on one thread each, binning included.

The exit status is 1 if gpu_gbm is slower in some row.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

import gpu_gbm

COLUMNS = 28
COMMON = {"num_leaves": 63, "num_threads": 1, "device_type": "cpu", "verbose": -1}
_ROW = "{:<16} {:>22} {:>22}"


def _settings(folder: Path, rows: int) -> dict[str, dict[str, Any]]:
    child = {"feature": 1, "threshold": -0.5}
    splits = {"feature": 0, "threshold": 0.5, "left": child, "right": child}
    bins = [{"feature": at, "bin_upper_bound": [-1, 0.5, 1]} for at in range(COLUMNS)]
    for name, contents in ("splits", splits), ("bins", bins):
        (folder / name).write_text(json.dumps(contents))
    return {
        "plain": {},
        "forced splits": {"forcedsplits_filename": str(folder / "splits")},
        "forced bins": {"forcedbins_filename": str(folder / "bins")},
        "split penalty": {"cegb_penalty_split": 0.001},
        "coupled penalty": {"cegb_penalty_feature_coupled": [rows / 1000] * COLUMNS},
        "lazy penalty": {"cegb_penalty_feature_lazy": [0.02] * COLUMNS},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()
    rows = options.rows
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows * 5 // 4, COLUMNS)).astype(np.float32)
    y = np.sin(x) @ 0.85 ** np.arange(COLUMNS) + x[:, 0] * x[:, 1] + rng.normal(0, 0.5, len(x))

    def measure(library: Any, params: dict[str, Any], trees: int) -> tuple[float, str]:
        start = time.process_time()
        model = library.train(COMMON | params, library.Dataset(x[:rows], y[:rows]), trees)
        seconds = time.process_time() - start
        error = np.sqrt(np.mean((model.predict(x[rows:]) - y[rows:]) ** 2))
        return (
            seconds,
            f"{seconds:.2f} {error:.4f} {np.count_nonzero(model.feature_importance()):2}",
        )

    print("CPU seconds, test RMSE and features used")
    print(_ROW.format("", "gpu_gbm", "LightGBM"))
    is_slower = False
    with tempfile.TemporaryDirectory() as folder:
        for name, params in _settings(Path(folder), rows).items():
            measure(gpu_gbm, params, 1)  # compiles
            ours, theirs = (measure(own, params, options.trees) for own in (gpu_gbm, lightgbm))
            print(_ROW.format(name, ours[1], theirs[1]), flush=True)
            is_slower |= ours[0] > theirs[0]
    return int(is_slower)


if __name__ == "__main__":
    sys.exit(main())
