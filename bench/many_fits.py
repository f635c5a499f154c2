"""Time cross-validation and a search over parameters, beside baselines with LightGBM's interface.

The table is 100,000 x 40. `cv` has five folds and twice `--trees` iterations. The search trains 32
drawn sets of parameters with early stopping: here in one call, and in a baseline one after another
on one Dataset. Each time is the median of interleaved runs. The exit status is 1 if a target is
missed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from bench.harness import libraries, targets, variants
from bench.harness.libraries import BASELINES, LIBRARIES, Library
from bench.harness.workloads import Workload
from bench.shapes import plain

ROWS, COLUMNS, SETS, STOPPING_ROUNDS = 100_000, 40, 32, 10
FIXED = {"objective": "binary", "feature_pre_filter": False, "verbose": -1}


def cross_validate(library: Library, work: Workload, trees: int) -> float:
    lgb = import_module(library.package)
    data = lgb.Dataset(work.x[: work.train_rows], work.y[: work.train_rows])
    return float(lgb.cv(FIXED | library.settings, data, 2 * trees)["valid binary_logloss-mean"][-1])


def drawn_sets(settings: dict[str, Any]) -> list[dict[str, Any]]:
    random = np.random.default_rng(0)
    return [
        {
            "num_leaves": round(2 ** random.uniform(3, 7)),
            "learning_rate": random.uniform(0.1, 0.4),
            "min_data_in_leaf": round(2 ** random.uniform(2, 8)),
            "lambda_l2": random.uniform(0, 10),
            "feature_fraction": random.uniform(0.5, 1),
            "early_stopping_round": STOPPING_ROUNDS,
        }
        | FIXED
        | settings
        for _ in range(SETS)
    ]


def search(library: Library, work: Workload, trees: int) -> float:
    lgb = import_module(library.package)
    rows = work.train_rows
    data = lgb.Dataset(work.x[:rows], work.y[:rows])
    valid = lgb.Dataset(work.x[rows:], work.y[rows:], reference=data)
    sets = drawn_sets(library.settings)
    if library.package == "gpu_gbm":
        return float(min(result.score for result in lgb.train_many(sets, data, 5 * trees, valid)))
    models = (lgb.train(params, data, 5 * trees, [valid]) for params in sets)
    return float(min(model.best_score["valid_0"]["binary_logloss"] for model in models))


JOBS: dict[str, Callable[[Library, Workload, int], float]] = {
    "cv": cross_validate,
    "search": search,
}


def _race(job: str, names: Sequence[str], work: Workload, trees: int, runs: int) -> list[Any]:
    """Each library's median seconds, its log loss and its name."""
    seconds: dict[str, list[float]] = {name: [] for name in names}
    scores = {}
    for name in names:
        JOBS[job](LIBRARIES[name], replace(work, x=work.x[:3000], y=work.y[:3000]), 1)
    for name in list(names) * runs:
        start = perf_counter()
        scores[name] = JOBS[job](LIBRARIES[name], work, trees)
        seconds[name].append(perf_counter() - start)
    return [(median(seconds[name]), scores[name], name) for name in names]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = variants.new_parser("many_fits", __doc__)
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args(arguments)
    on_gpu = options.device == "cuda"
    baselines = [
        name
        for name, one in BASELINES.items()
        if one.adapter is libraries.lightgbm and one.usable and (on_gpu or not one.on_gpu)
    ]
    work = plain(max(3000, round(ROWS * options.scale)), COLUMNS)
    print(variants.Runner(options.device, options.trees), end="\n\n")
    header = "Job", "gpu_gbm, s", "Fastest baseline, s", "Log loss", "Speedup", "Target"
    print(variants.markdown(header, []), end="")
    met = []
    for job in JOBS:
        names = [f"gpu_gbm-{options.device}", *baselines]
        (ours, score, _), *others = _race(job, names, work, options.trees, options.runs)
        theirs, their_score, name = min(others)
        target = targets.MANY_FITS_SPEEDUP[options.device][job]
        met.append(theirs >= target * ours)
        figures = f"{ours:.2f}", f"{theirs:.2f} ({name})", f"{score:.4f} / {their_score:.4f}"
        verdict = f"{theirs / ours:.2f}x", f"{target:g}x: {targets.verdict(met[-1])}"
        print(variants.markdown_row([job, *figures, *verdict]), end="", flush=True)
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
