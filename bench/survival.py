"""Survival objectives beside XGBoost's: speed on a large table, and concordance on real ones.

Both libraries grow trees of the same size. The real tables are those that scikit-survival and
lifelines ship, and are left out if those are not installed.
The exit status is 1 if a bar is missed.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.model_selection import RepeatedStratifiedKFold

import gpu_gbm as lgb
from bench.harness import targets, variants
from bench.harness.workloads import Array
from gpu_gbm.devices import usable_cores

ROWS, COLUMNS = 1_000_000, 28
LEAST_SPEEDUP = 1.5
CONCORDANCE_MARGIN = 0.005  # by which the mean over the tables may trail XGBoost's
OBJECTIVES = "survival:cox", "survival:aft"
_ROW = "{:<16} {:<14} {:>9} {:>9}  {}"

type Predictor = Callable[[Array], Array]  # of raw scores


class Rows(NamedTuple):
    x: Array
    time: Array
    event: Array

    def take(self, rows: Any) -> "Rows":
        return Rows(*(column[rows] for column in self))

    @property
    def bounds(self) -> dict[str, Any]:
        upper = np.where(self.event, self.time, np.inf)
        return {"label_lower_bound": self.time, "label_upper_bound": upper}


def ours(rows: Rows, params: dict[str, Any], trees: int) -> Predictor:
    like_xgboost = {"grow_policy": "depthwise", "lambda": 1, "min_child_weight": 1}
    like_xgboost |= {"num_leaves": 2 ** params["max_depth"], "min_data_in_leaf": 0, "verbose": -1}
    model = lgb.train(params | like_xgboost, lgb.Dataset(rows.x, **rows.bounds), trees)
    return lambda x: model.predict(x, raw_score=True)


def theirs(rows: Rows, params: dict[str, Any], trees: int) -> Predictor:
    signed = np.where(rows.event, rows.time, -rows.time)
    labels = {"label": signed} if params["objective"] == "survival:cox" else rows.bounds
    data = xgb.QuantileDMatrix(rows.x, nthread=params["nthread"], **labels)
    model = xgb.train(params, data, trees)
    return lambda x: model.inplace_predict(x, predict_type="margin")


def concordance(rows: Rows, objective: str, scores: Array) -> float:
    """A fit that has no trees yet evaluates its initial scores."""
    scored = lgb.Dataset(np.zeros((len(scores), 1)), init_score=scores, **rows.bounds)
    params = {"objective": objective, "metric": "concordance", "device": "cpu", "verbose": -1}
    return lgb.Booster(params, scored).eval_train()[0].metric_value


def synthetic(count: int) -> Rows:
    """Weibull times, of which about a third are censored."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((count, COLUMNS), np.float32)
    signal = x @ rng.normal(0, 0.15, COLUMNS) + np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2
    event_time, end = np.exp(signal) * rng.exponential(size=count), rng.exponential(2.5, count)
    return Rows(x, np.minimum(event_time, end), event_time <= end)


def real_tables() -> Iterator[tuple[str, Rows]]:
    def rows(frame: Any, times: Any, events: Any) -> Rows:
        x = pd.get_dummies(frame).to_numpy(float)
        return Rows(x, np.asarray(times, float), np.asarray(events, bool)).take(
            np.asarray(times) > 0
        )

    with suppress(ModuleNotFoundError):
        shipped = import_module("sksurv.datasets")
        for name in "aids", "breast_cancer", "flchain", "gbsg2", "veterans_lung_cancer", "whas500":
            frame, y = getattr(shipped, f"load_{name}")()
            frame = frame.drop(columns="chapter", errors="ignore")  # flchain's cause of death
            yield name[:16], rows(frame, y[y.dtype.names[1]], y[y.dtype.names[0]])
    with suppress(ModuleNotFoundError):
        shipped = import_module("lifelines.datasets")
        for name, times, events in ("rossi", "week", "arrest"), ("lung", "time", "status"):
            frame = getattr(shipped, f"load_{name}")()
            yield name, rows(frame.drop(columns=[times, events]), frame[times], frame[events])


def race(objective: str, table: Rows, options: Any) -> bool:
    """From the array to the model, after a small fit that compiles."""
    cut = len(table.time) * 10 // 11
    training, test = table.take(slice(cut)), table.take(slice(cut, None))
    params = {"objective": objective, "eta": 0.1, "max_depth": 6}
    params |= {"nthread": options.threads, "device": options.device}
    clock = (
        time.process_time if (options.threads, options.device) == (1, "cpu") else time.perf_counter
    )
    seconds, scores = [], []
    for fit in ours, theirs:
        fit(training.take(slice(20_000)), params, 2)
        start = clock()
        predict = fit(training, params, options.trees)
        seconds.append(clock() - start)
        scores.append(concordance(test, objective, predict(test.x)))
    speedup = seconds[1] / seconds[0]
    is_judged = (options.device, options.scale) == ("cpu", 1)
    verdict = targets.verdict(speedup >= LEAST_SPEEDUP) if is_judged else "not judged"
    note = f"{speedup:.2f}x, target {LEAST_SPEEDUP}x: {verdict}"
    print(_ROW.format("seconds", objective, *(f"{one:.2f}" for one in seconds), note))
    print(_ROW.format("concordance", objective, *(f"{one:.4f}" for one in scores), ""), flush=True)
    return speedup >= LEAST_SPEEDUP or not is_judged


def compare(objective: str, tables: dict[str, Rows]) -> bool:
    """Test concordance, as the mean over three rounds of five folds."""
    params = {"objective": objective, "eta": 0.05, "max_depth": 3, "nthread": 1, "device": "cpu"}
    splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    means = []
    for name, rows in tables.items():
        scores = [
            concordance(rows.take(test), objective, fit(rows.take(kept), params, 100)(rows.x[test]))
            for kept, test in splitter.split(rows.x, rows.event)
            for fit in (ours, theirs)
        ]
        means.append(np.reshape(scores, (-1, 2)).mean(axis=0))
        print(_ROW.format(name, objective, *(f"{one:.4f}" for one in means[-1]), ""), flush=True)
    own, other = np.mean(means, axis=0)
    is_level = bool(own >= other - CONCORDANCE_MARGIN)
    note = f"within {CONCORDANCE_MARGIN}: {targets.verdict(is_level)}"
    print(_ROW.format("mean", objective, f"{own:.4f}", f"{other:.4f}", note))
    return is_level


def main(arguments: Sequence[str] | None = None) -> int:
    parser = variants.new_parser("survival", __doc__)
    parser.add_argument(
        "--threads", type=int, default=usable_cores(), help="with 1, CPU time counts"
    )
    parser.add_argument("--only", choices=["speed", "quality"], help="default: both")
    options = parser.parse_args(arguments)
    met = []
    print(_ROW.format("", "", "gpu_gbm", "XGBoost", ""))
    if options.only != "quality":
        rows = round(ROWS * options.scale)
        print(f"{rows:,} x {COLUMNS}, depth 6, {options.trees} rounds, threads: {options.threads}")
        table = synthetic(rows * 11 // 10)
        met += [race(objective, table, options) for objective in OBJECTIVES]
    if options.only != "speed":
        if tables := dict(real_tables()):
            print("Test concordance, depth 3, 100 rounds")
            met += [compare(objective, tables) for objective in OBJECTIVES]
        else:
            print("Install scikit-survival or lifelines for the real tables.")
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
