"""Data-, feature- and voting-parallel growth give the trees of one worker."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_gbm.boosting.trainer import Trainer
from gpu_gbm.params import Params
from tests.tables import random_problem, smooth
from tests.teams import run_together


def grown(backend, params, table, rounds):
    trainer = Trainer(backend, params, table)
    for _ in range(rounds):
        trainer.step()
    forest = trainer.forest()
    return [part.tolist() for part in (forest.branches, forest.leaves, forest.categories)]


def grown_together(backend, problem, cuts, rounds=2, **settings):
    """By one worker, and by each of those that have the rows between `cuts`."""
    params = Params.parse(problem.params, settings, {"boost_from_average": False})
    whole = problem.dataset().table(backend, Params.parse(problem.params))

    def work(workers):
        table = replace(whole, workers=workers)
        if params.tree_learner != "feature":
            first, end = cuts[workers.rank : workers.rank + 2]
            data = whole.data
            data = replace(data, narrow=data.narrow[first:end], wide=data.wide[:, first:end].copy())
            weight = None if whole.weight is None else whole.weight[first:end]
            ranges = np.array([[first, end]])
            table = replace(
                table, data=data, label=whole.label[first:end], weight=weight, row_ranges=ranges
            )
        return grown(backend, params, table, rounds)

    return grown(backend, params, whole, rounds), run_together(backend, len(cuts) - 1, work)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
@pytest.mark.parametrize("seed", range(600, 608))
def test_workers_grow_the_trees_of_one(backend, learner, seed):
    problem = random_problem(seed)
    for name in ("bagging_fraction", "data_sample_strategy"):
        problem.params.pop(name, None)
    problem.params |= {"min_data_in_leaf": 2, "min_sum_hessian_in_leaf": 0, "min_gain_to_split": 0}
    problem.params |= {"enable_bundle": False, "is_enable_sparse": False}
    problem.weight, rows = None, len(problem.y)
    cuts = [0, 1, rows // 3, rows] if seed % 3 else [0, rows // 2, rows]
    alone, together = grown_together(backend, problem, cuts, tree_learner=learner, top_k=40)
    assert all(trees == alone for trees in together)


def test_a_child_may_hold_all_of_one_workers_rows_or_none(backend):
    problem = smooth(rows=3000, num_leaves=12, histogram_pool_size=0.05)
    order = np.argsort(problem.x[:, 0])
    problem.x, problem.y = problem.x[order], problem.y[order]
    alone, together = grown_together(backend, problem, [0, 200, 2900, 3000], tree_learner="data")
    assert all(trees == alone for trees in together)


def test_a_vote_for_few_features_finds_the_ones_that_matter(backend):
    problem = smooth(rows=3000, columns=30, num_leaves=6, max_bin=15)
    problem.y = 4 * problem.x[:, 17] + 3 * np.abs(problem.x[:, 5])
    cuts = [0, 900, 2000, 3000]
    alone, together = grown_together(backend, problem, cuts, 1, tree_learner="voting", top_k=2)
    assert all(trees == alone for trees in together)
