"""Time everyday jobs on the CPU beside LightGBM, from a data frame to its predictions.

The two libraries take turns, and each time is the median of the runs. Both get the same
frame, with its text as categoricals. The exit status is 1 if a target is missed.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from types import ModuleType
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from sklearn.model_selection import GridSearchCV

import gpu_gbm
from bench.harness import tables, targets, variants
from bench.harness.tables import Part
from bench.harness.variants import Settings
from gpu_gbm.devices import usable_cores

# Our least speedups. That of the shapes is for their geometric mean.
REAL_TABLE_SPEEDUP = 1.5
SHAPES_SPEEDUP = 2.0
SMALL_FRAME_SPEEDUP = 1.0
OVERSUBSCRIBED_SPEEDUP = 1.0

SHAPES = {  # rows, columns of numbers, and columns of categories
    "tall": (500_000, 6, 0),
    "wide": (2_000, 500, 0),
    "survey": (30_000, 5, 60),
}
MIXED = 5_000, 150, 50  # the frame from which single rows are predicted
ORDINARY = 20_000, 20, 4  # the frame for too many threads
LEVELS = 2, 3, 5, 5, 7, 12, 50  # of the columns of categories, in turn
CALLS = 50  # of predict, in one timed run

type Job = Callable[[], object]


class Case(NamedTuple):
    name: str
    group: str
    target: float | None
    prepare: Callable[[ModuleType], Job]  # for one library; only the job is timed


def make_table(rows: int, numbers: int, categoricals: int, scale: float) -> Any:
    """In the form of a real table, with a binary target that depends on a dozen of each kind."""
    rows = max(200, int(rows * scale))
    rng = np.random.default_rng(0)
    columns: dict[str, Any] = {}
    signal = rng.logistic(size=rows)
    for n in range(numbers):
        values = rng.normal(size=rows)
        signal += np.sin(values * (1 + n % 3)) * (n < 12)
        columns[f"x{n}"] = (values, values.astype(np.float32), (10 * values).astype(int))[n % 3]
    for n in range(categoricals):
        levels = LEVELS[n % len(LEVELS)]
        codes = rng.integers(0, levels, rows)
        signal += rng.normal(size=levels)[codes] * (n < 12)
        columns[f"q{n}"] = pd.Categorical.from_codes(codes, [f"answer {k}" for k in range(levels)])
    labels = {"target": (signal > np.median(signal)).astype(int), "is_test": rng.random(rows) < 0.2}
    return pd.DataFrame(columns | labels)


def read_table(file: Path, scale: float) -> Any:
    table = pd.read_parquet(file)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    return table[:: round(1 / min(scale, 1))]


def with_codes(frame: Any) -> Any:
    """Numbers of several types. LightGBM takes categoricals only from pandas."""
    return frame.assign(**{name: frame[name].cat.codes for name in frame.select_dtypes("category")})


def _train(lgb: ModuleType, params: Settings, train: Part) -> Any:
    return lgb.train(params, lgb.Dataset(**train))


def whole_job(load: Callable[[], Any], params: Settings, lgb: ModuleType) -> Job:
    table = load()
    train, test = tables.split(table, table["is_test"])
    threads = params["num_threads"]
    return lambda: _train(lgb, params, train).predict(test["data"], num_threads=threads)


def single_rows(
    load: Callable[[], Any], convert: Callable[[Any], Any], params: Settings, lgb: ModuleType
) -> Job:
    table = load()
    train, test = tables.split(table, table["is_test"])
    booster = _train(lgb, params, train | {"data": convert(train["data"])})
    frame = convert(test["data"])
    rows = [frame[at : at + 1] for at in np.arange(CALLS) % len(frame)]
    return lambda: [booster.predict(row, num_threads=params["num_threads"]) for row in rows]


def grid_search(load: Callable[[], Any], params: Settings, lgb: ModuleType) -> Job:
    """A process for each core, in each of which the estimator chooses its own threads."""
    table = load()
    estimator = lgb.LGBMClassifier(
        n_estimators=params["num_iterations"], device_type="cpu", verbose=-1
    )
    search = GridSearchCV(estimator, {"num_leaves": [15, 31]}, cv=3, n_jobs=-1, error_score="raise")
    return partial(search.fit, tables.features_of(table), table["target"])


def cases(folder: Path | None, base: Settings, scale: float) -> Iterator[Case]:
    for name, about in (tables.index(folder) if folder else {}).items():
        load = partial(read_table, Path(folder or "", about["file"]), scale)
        job = partial(whole_job, load, about["lightgbm"]["params"] | base)
        yield Case(name, "tables", REAL_TABLE_SPEEDUP, job)

    params = base | {"objective": "binary"}
    for name, shape in SHAPES.items():
        load = partial(make_table, *shape, scale)
        yield Case(name, "shapes", None, partial(whole_job, load, params))

    load = partial(make_table, *MIXED, scale)
    for name, convert in {
        "pandas-row": pd.DataFrame,
        "pandas-codes-row": with_codes,
        "polars-row": lambda frame: pl.from_pandas(with_codes(frame)),
        "arrow-row": lambda frame: pl.from_pandas(with_codes(frame)).to_arrow(),
    }.items():
        yield Case(name, "rows", SMALL_FRAME_SPEEDUP, partial(single_rows, load, convert, params))

    load = partial(make_table, *ORDINARY, scale)
    crowded = params | {"num_threads": 4 * usable_cores()}
    for name, job in {
        "4-threads-a-core": partial(whole_job, load, crowded),
        "grid-search": partial(grid_search, load, params),
    }.items():
        yield Case(name, "oversubscription", OVERSUBSCRIBED_SPEEDUP, job)


def race(case: Case, runs: int, clock: Callable[[], float]) -> list[float]:
    """Our median seconds and LightGBM's."""
    jobs = [case.prepare(lgb) for lgb in (gpu_gbm, lightgbm)]
    jobs[0]()  # compiles or loads the kernels
    times: list[list[float]] = [[], []]
    for _ in range(runs):
        for job, own in zip(jobs, times, strict=True):
            start = clock()
            job()
            own.append(max(clock() - start, 1e-9))  # on Windows the CPU's clock ticks slowly
    return [median(own) for own in times]


def new_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.everyday", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="cases, or the groups tables, shapes, rows and oversubscription")
    add("--tables", type=Path, help="a folder of real tables, with their datasets.json")
    add("--threads", type=int, default=usable_cores(), help="default: %(default)s")
    add("--runs", type=int, default=3, help="of each library (default: 3)")
    add("--trees", type=int, default=100, help="boosting rounds (default: 100)")
    add("--scale", type=float, default=1.0, help="share of each table's rows (default: 1)")
    add("--cpu-time", action="store_true", help="count this process's CPU time, on a busy machine")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser()
    options = parser.parse_args(arguments)
    base = {"device_type": "cpu", "verbose": -1}
    base |= {"num_threads": options.threads, "num_iterations": options.trees}
    known = list(cases(options.tables, base, options.scale))
    names = dict.fromkeys(name for case in known for name in (case.group, case.name))
    if unknown := [name for name in options.cases if name not in names]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(names)}")
    chosen = [case for case in known if {case.name, case.group} & set(options.cases or names)]
    clock = time.process_time if options.cpu_time else time.perf_counter
    met = []

    def report(name: str, seconds: Sequence[float], speedup: float, target: float | None) -> None:
        met.append(speedup >= (target or 0))
        times = [f"{own:.3f}" for own in seconds] or ["", ""]
        verdict = f"{target:g}x: {targets.verdict(met[-1])}" if target else ""
        print(variants.markdown_row([name, *times, f"{speedup:.2f}x", verdict]), end="", flush=True)

    print(f"{variants.Runner('cpu', options.trees)}, num_threads={options.threads}", end="\n\n")
    print(variants.markdown(["Job", "gpu_gbm, s", "LightGBM, s", "Speedup", "Target"], []), end="")
    shapes = []
    for case in chosen:
        ours, theirs = race(case, options.runs, clock)
        report(case.name, (ours, theirs), theirs / ours, case.target)
        if case.name in SHAPES:
            shapes.append(theirs / ours)
            if len(shapes) == len(SHAPES):
                report("The shapes' geometric mean", (), geometric_mean(shapes), SHAPES_SPEEDUP)
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
