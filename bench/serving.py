"""Time `pred_early_stop`, offsets at predict, and ranking by scattered ids, beside LightGBM.

Each is to be at least as fast as LightGBM's way to the same result, on the CPU.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import lightgbm
import numpy as np

import gpu_gbm as lgb
from bench.harness import targets
from gpu_gbm.devices import usable_cores

COLUMNS = 28
QUERY_SIZE = 50
EARLY_STOP: dict[str, Any] = {"pred_early_stop": True, "pred_early_stop_margin": 4.0}
_ROW = "{:<28} {:>9} {:>9} {:>7}  {}"

type Call = Callable[[], object]


def races(rows: int, trees: int, threads: int) -> dict[str, tuple[Call, Call]]:
    """gpu_gbm's way and LightGBM's, by name."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, COLUMNS)).astype(np.float32)
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + 0.3 * rng.normal(size=rows)
    grades, qid = np.digitize(signal, [0, 1, 2]), rng.integers(0, rows // QUERY_SIZE, rows)
    offsets = rng.normal(size=rows)
    params: dict[str, Any] = {"device_type": "cpu", "num_threads": threads, "verbose": -1}
    ours = lgb.train(params | {"objective": "binary"}, lgb.Dataset(x, signal > 0), trees)
    theirs = lightgbm.Booster(model_str=ours.model_to_string())
    ranking = params | {"objective": "lambdarank", "num_iterations": max(1, trees // 10)}

    def sort_and_rank() -> object:
        order = qid.argsort(kind="stable")
        sizes = np.unique_counts(qid).counts
        return lightgbm.train(ranking, lightgbm.Dataset(x[order], grades[order], group=sizes))

    def add_and_link() -> object:
        return 1 / (1 + np.exp(-(theirs.predict(x, raw_score=True, **params) + offsets)))

    return {
        "predict": (lambda: ours.predict(x), lambda: theirs.predict(x, **params)),
        "predict, stopping early": (
            lambda: ours.predict(x, **params | EARLY_STOP),
            lambda: theirs.predict(x, **params | EARLY_STOP),
        ),
        "predict with offsets": (lambda: ours.predict(x, init_score=offsets), add_and_link),
        "train on scattered queries": (
            lambda: lgb.train(ranking, lgb.Dataset(x, grades, qid=qid)),
            sort_and_rank,
        ),
    }


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.serving", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--threads", type=int, default=usable_cores(), help="1 counts CPU time")
    options = parser.parse_args(arguments)
    clock = time.process_time if options.threads == 1 else time.perf_counter

    def seconds(call: Call) -> float:
        start = clock()
        call()
        return clock() - start

    print(_ROW.format("Seconds", "gpu_gbm", "LightGBM", "Lead", "At least 1x"))
    leads = []
    for name, calls in races(options.rows, options.trees, options.threads).items():
        ours, theirs = (min(seconds(call) for _ in range(2)) for call in calls)
        leads.append(lead := theirs / ours)
        figures = f"{ours:.2f}", f"{theirs:.2f}", f"{lead:.1f}x"
        print(_ROW.format(name, *figures, targets.verdict(lead >= 1)))
    return int(min(leads) < 1)


if __name__ == "__main__":
    raise SystemExit(main())
