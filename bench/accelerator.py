"""Time two LightGBM programs as whole processes, with LightGBM and under `gpu-gbm run`.

They are an Optuna search and an mlforecast backtest, and need the extra `neighbours`. A small run
of each comes first, so that no kernel is compiled in the one that counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench import CHECKOUT
from bench.harness import targets, variants, workloads
from gpu_gbm.devices import usable_cores

SPEEDUP = 1.5
ACCELERATED = "-m", "gpu_gbm", "run"
WARM_UP_SCALE = 0.05


def collisions(scale: float) -> Any:
    """100,000 rows of 28 numbers."""
    work = workloads.higgs(workloads.Draw(0), round(100_000 * scale))
    return pd.DataFrame(work.x).add_prefix("x").assign(target=work.y)


def sales(scale: float) -> Any:
    """Two years of daily counts for 500 items, with weekly and yearly seasons and a drift."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=730)
    items = max(1, round(500 * scale))
    store, department = rng.integers(10, size=items), rng.integers(7, size=items)
    weekly = rng.normal(0, 0.25, (10, 7))[store][:, days.dayofweek]
    yearly = 0.3 * np.sin(2 * np.pi * (days.dayofyear.to_numpy() / 365 + department[:, None] / 7))
    drift = rng.normal(0, 0.01, (items, len(days))).cumsum(axis=1)
    counts = rng.poisson(np.exp(rng.normal(1.5, 0.7, (items, 1)) + weekly + yearly + drift))
    static = {"store": store, "department": department}
    table = pd.DataFrame(static, dtype="category").rename_axis("unique_id").reset_index()
    return table.merge(pd.DataFrame({"ds": days}), "cross").assign(y=counts.ravel().astype(float))


class Program(NamedTuple):
    title: str
    loss: str
    table: Callable[[float], Any]
    repeats: int  # its trials or windows


PROGRAMS = {
    "search": Program("Optuna search", "log loss", collisions, 12),
    "backtest": Program("mlforecast backtest", "RMSE", sales, 4),
}


def _run(name: str, table: Path, repeats: int, launcher: Sequence[str]) -> tuple[float, float]:
    """The seconds that the process took, and the loss that it printed."""
    script = CHECKOUT / "bench" / "programs" / f"{name}.py"
    paths = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, *launcher, str(script), str(table), str(repeats)],
        env=os.environ | {"PYTHONPATH": paths},
    )
    return time.perf_counter() - start, float(printed.split()[-1])


def _row(name: str, table: Path, scale: float) -> list[str]:
    program = PROGRAMS[name]
    for share, repeats in (min(scale, WARM_UP_SCALE), 2), (scale, program.repeats):
        program.table(share).to_parquet(table)
        their_seconds, their_loss = _run(name, table, repeats, ())
        seconds, loss = _run(name, table, repeats, ACCELERATED)
    speedup, lead = their_seconds / seconds, targets.lead(loss, their_loss, higher_is_better=False)
    return [
        f"{program.title} ({program.loss})",
        *(f"{their_seconds:.1f}", f"{seconds:.1f}"),
        f"{speedup:.2f}x: {targets.verdict(speedup >= SPEEDUP)}",
        *(f"{their_loss:.4f}", f"{loss:.4f}"),
        f"{lead:+.2%}: {targets.verdict(lead >= -targets.QUALITY_MARGIN)}",
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.accelerator", description=__doc__)
    parser.add_argument("programs", nargs="*", choices=PROGRAMS, help="default: both")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the rows (default: 1)")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.parquet")
        rows = [_row(name, table, options.scale) for name in options.programs or PROGRAMS]
    speed = "LightGBM, s", "gpu_gbm, s", f"Speedup, target {SPEEDUP:g}x"
    quality = "LightGBM's loss", "gpu_gbm's", f"Lead, target -{targets.QUALITY_MARGIN:.1%}"
    print(f"CPU cores: {usable_cores()}", end="\n\n")
    print(variants.markdown(["Program", *speed, *quality], rows), end="")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
