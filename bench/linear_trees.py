"""Train linear trees on real tables, in gpu_gbm and in LightGBM, and compare scores and times.

Each score is the mean over the same random splits, at the last round. Each time is for building
the Dataset and training, without compiling. The exit status is 1 if a target is missed.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

import gpu_gbm
from bench.harness import targets
from bench.harness.quality_cases import Case, Split, real_cases
from bench.quality import Pairs, _for_lightgbm

SCORE_MARGIN = 0.005
_ROW = "{:<14} {:<14} {:>9} {:>9} {:>7} {:>6} {:<7} {:>8} {:>8} {:>6}  {}"


def _fit(
    library: Any, params: dict[str, Any], rounds: int, split: Split, clock: Any
) -> tuple[float, float]:
    """The test score, and the seconds that training took."""
    start = clock()
    data = library.Dataset(**split[0], params=params)
    booster = library.train(params, data, rounds, keep_training_booster=True)
    seconds = clock() - start
    booster.add_valid(library.Dataset(**split[1], reference=data, params=params), "test")
    return booster.eval_valid()[0][2], seconds


def _compare(name: str, case: Case, options: argparse.Namespace) -> bool:
    """Print one table's row; return whether it met both targets."""
    params = case.params | {"linear_tree": True, "num_threads": options.threads, "verbose": -1}
    params["linear_lambda"] = options.linear_lambda
    ours = params | {"device_type": options.device}
    clock = time.process_time if options.cpu_time else time.perf_counter
    scores = Pairs(case.higher_is_better)
    seconds = np.zeros(2)
    for seed in range(options.splits):
        train, test = case.draw(np.random.default_rng(seed))
        split = _for_lightgbm(train), _for_lightgbm(test)
        if not seed:
            _fit(gpu_gbm, ours, 2, split, clock)
        score, time_taken = zip(
            _fit(gpu_gbm, ours, options.rounds or case.rounds, split, clock),
            _fit(lightgbm, params, options.rounds or case.rounds, split, clock),
            strict=True,
        )
        scores.ours.append(score[0])
        scores.theirs.append(score[1])
        seconds += time_taken
    is_close, is_fast = scores.lead >= -SCORE_MARGIN, bool(seconds[0] <= seconds[1])
    quality = [f"{np.mean(own):.5g}" for own in (scores.ours, scores.theirs)]
    quality += f"{scores.lead:+.2%}", f"{scores.error(scores.lead):.2%}", targets.verdict(is_close)
    speed = [f"{own / options.splits:.2f}" for own in seconds]
    speed += f"{seconds[1] / seconds[0]:.2f}x", targets.verdict(is_fast)
    print(_ROW.format(name, case.metric, *quality, *speed), flush=True)
    return is_close and is_fast


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.linear_trees", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="of tables (default: all)")
    add("--tables", type=Path, required=True, help="their folder, as for bench.quality")
    add("--splits", type=int, default=4, help="default: %(default)s")
    add("--rounds", type=int, help="default: each table's own")
    add("--linear-lambda", type=float, default=0.0, help="default: 0")
    add("--device", default="cpu", help="gpu_gbm's device_type (default: cpu)")
    add("--threads", type=int, default=0, help="for both libraries (default: all)")
    add("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    options = parser.parse_args(arguments)
    if not (index := options.tables / "datasets.json").is_file():
        parser.error(f"{index} does not exist")
    if options.splits < 2:
        parser.error("a standard error takes at least 2 splits")
    cases = real_cases(options.tables)
    if unknown := [name for name in options.names if name not in cases]:
        parser.error(f"unknown table {unknown[0]}; choose from {', '.join(cases)}")

    print(f"Targets: a score within {SCORE_MARGIN:.1%} of LightGBM's, in no more time.")
    both = "gpu_gbm", "LightGBM"
    print(_ROW.format("", "metric", *both, "lead", "error", "", "seconds", "LightGBM", "speed", ""))
    met = [_compare(name, cases[name], options) for name in options.names or cases]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
