"""Several quantiles and several targets in one model, against a LightGBM model for each.

Both libraries run on the CPU, with their defaults and the same number of threads. A time is the
best of three fits, binning included. The exit status is 1 if a target is missed.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss
from sklearn.multioutput import MultiOutputRegressor

import gpu_gbm
from bench.harness import tables, targets
from bench.harness.workloads import Array
from gpu_gbm.devices import usable_cores

ALPHAS = 0.05, 0.5, 0.95
LEVEL = ALPHAS[-1] - ALPHAS[0]
SPEEDUP = 2.0
STANDARD_ERRORS = 3  # within which coverage has to lie
ROWS, COLUMNS, TARGETS = 125_000, 20, 5
# The column that each real table is to predict. Where its own target is a class, an amount serves.
AMOUNTS = {"loan_rate": "target", "car_insurance": "target", "higgs_sample": -1}
_ROW = "{:<16} {:>9} {:>9} {:>8}  {}"


class Problem(NamedTuple):
    name: str
    x: Any
    y: Array

    def split(self, *shares: float) -> list["Problem"]:
        """Random parts with those shares of the rows, and then the rest."""
        order = np.random.default_rng(0).permutation(len(self.y))
        parts = np.split(order, (np.cumsum(shares) * len(order)).astype(int))
        return [Problem(self.name, self.x.take(rows, axis=0), self.y[rows]) for rows in parts]


def _signals(rows: int, count: int) -> tuple[Array, Array, np.random.Generator]:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, COLUMNS)).astype(np.float32)
    linear, curved = x @ random.normal(size=(2, COLUMNS, count)) / math.sqrt(COLUMNS)
    return x, linear + np.sin(2 * curved), random


def _quantile_problems(rows: int, folder: Path | None) -> Iterator[Problem]:
    x, signals, random = _signals(rows, 1)
    spread = np.exp(x[:, 0] / 2)
    yield Problem("heteroscedastic", x, signals[:, 0] + spread * random.normal(size=rows))
    yield Problem("skewed", x, signals[:, 0] + spread * random.lognormal(size=rows))
    for name, column in AMOUNTS.items() if folder else ():
        table = pd.read_parquet(f"{folder}/{name}.parquet")
        x = tables.features_of(table)
        y = table[column] if isinstance(column, str) else x.pop(x.columns[column])
        strings = x.select_dtypes(exclude=["number", "bool"]).columns
        yield Problem(name, x.astype(dict.fromkeys(strings, "category")), y.to_numpy(np.float64))


def _pinball(y: Array, predicted: Array) -> float:
    pairs = zip(ALPHAS, predicted.T, strict=True)
    return float(np.mean([mean_pinball_loss(y, column, alpha=alpha) for alpha, column in pairs]))


class Race:
    def __init__(self, options: argparse.Namespace) -> None:
        self._params = {"n_estimators": options.trees, "n_jobs": options.threads, "verbose": -1}
        self._clock = time.process_time if options.threads == 1 else time.perf_counter
        self._repeats: int = options.repeats
        self.missed = False

    def quantiles(self, problem: Problem) -> None:
        train, held, test = problem.split(0.6, 0.2)
        params = self._params | {"objective": "quantile"}
        ours = gpu_gbm.LGBMRegressor(alpha=ALPHAS, device="cpu", **params)
        theirs = [lightgbm.LGBMRegressor(alpha=alpha, **params) for alpha in ALPHAS]
        print(f"\n{problem.name}: {len(train.y):,} training rows, quantiles {ALPHAS}")
        self._time(
            partial(ours.fit, train.x, train.y),
            lambda: [one.fit(train.x, train.y) for one in theirs],
        )
        predicted = np.column_stack([one.predict(test.x) for one in theirs])
        losses = _pinball(test.y, ours.predict(test.x)), _pinball(test.y, predicted)
        lead = targets.lead(*losses, higher_is_better=False)
        bar = f"within {targets.QUALITY_MARGIN:.1%}"
        self._report("pinball loss", losses, f"{lead:+.2%}", bar, lead >= -targets.QUALITY_MARGIN)

        low, *_, high = ours.booster_.calibrate(held.x, held.y).predict(test.x).T
        inside = np.mean((low <= test.y) & (test.y <= high))
        uncalibrated = np.mean((predicted[:, 0] <= test.y) & (test.y <= predicted[:, -1]))
        error = STANDARD_ERRORS * math.sqrt(LEVEL * (1 - LEVEL) * (1 / len(held.y) + 1 / len(low)))
        bar = f"{LEVEL:.0%} to within {error:.1%}"
        met = bool(abs(inside - LEVEL) <= error)
        self._report("coverage", (inside, uncalibrated), "", bar, met)
        if (tied := np.unique_counts(test.y).counts.max() / len(low)) > ALPHAS[0]:
            print(f"{tied:.1%} of the labels are equal, and an interval covers all or none of them")

    def several_targets(self, rows: int) -> None:
        x, signals, random = _signals(rows, TARGETS)
        train, test = Problem("", x, signals + random.normal(size=signals.shape) / 2).split(0.6)
        ours = gpu_gbm.LGBMRegressor(device="cpu", **self._params)
        theirs = MultiOutputRegressor(lightgbm.LGBMRegressor(**self._params))
        print(f"\n{TARGETS} targets: {len(train.y):,} training rows, against MultiOutputRegressor")
        self._time(*(partial(one.fit, train.x, train.y) for one in (ours, theirs)))
        scores = ours.score(test.x, test.y), theirs.score(test.x, test.y)
        lead = targets.lead(*scores, higher_is_better=True)
        bar = f"within {targets.QUALITY_MARGIN:.1%}"
        self._report("R squared", scores, f"{lead:+.2%}", bar, lead >= -targets.QUALITY_MARGIN)
        alone = MultiOutputRegressor(ours).fit(train.x, train.y).predict(test.x)
        met = np.array_equal(ours.predict(test.x), alone)
        self._report("each as if alone", (), "", "to the bit", met)

    def _time(self, *fits: Callable[[], object]) -> None:
        seconds = np.empty((self._repeats, len(fits)))
        for repeat, side in np.ndindex(seconds.shape):
            start = self._clock()
            fits[side]()
            seconds[repeat, side] = self._clock() - start
        ours, theirs = seconds.min(axis=0)
        speedup = theirs / ours
        print(_ROW.format("", "gpu_gbm", "LightGBM", "lead", "target"))
        self._report(
            "seconds", (ours, theirs), f"{speedup:.2f}x", f"{SPEEDUP:g}x", speedup >= SPEEDUP
        )

    def _report(self, name: str, figures: Sequence[Any], lead: str, bar: str, met: bool) -> None:
        self.missed |= not met
        shown = [f"{figure:.4g}" for figure in figures] or ["", ""]
        print(_ROW.format(name, *shown, lead, f"{bar}: {targets.verdict(met)}"), flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.outputs", description=__doc__)
    add = parser.add_argument
    add("--tables", type=Path, metavar="FOLDER", help="of real tables, as for bench.quality")
    add("--trees", type=int, default=100, help="boosting rounds (default: 100)")
    add("--scale", type=float, default=1.0, help="share of the synthetic rows (default: 1)")
    add("--repeats", type=int, default=3, help="fits to take the best time of (default: 3)")
    add("--threads", type=int, default=usable_cores(), help="with 1, times are CPU times")
    options = parser.parse_args(arguments)
    race, rows = Race(options), round(ROWS * options.scale)
    print(f"CPU, {options.threads} threads, {options.trees} rounds")
    for problem in _quantile_problems(rows, options.tables):
        race.quantiles(problem)
    race.several_targets(rows)
    return int(race.missed)


if __name__ == "__main__":
    raise SystemExit(main())
