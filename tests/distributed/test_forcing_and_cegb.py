"""Forced splits and bins, CEGB and constraints by name give workers the model of one."""

from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

import gpu_gbm as lgb
from gpu_gbm.errors import InputError
from gpu_gbm.params import Params
from tests.distributed.test_parallel_learners import assert_as_one, fitted
from tests.support.forcing import forced_and_penalized, split, written
from tests.support.problems import random_problem, smooth
from tests.support.thread_workers import run_together


def check_random_problem(backend, learner, seed, folder):
    problem = forced_and_penalized(random_problem(seed), seed, folder)
    rows, settings = len(problem.y), problem.params | {"tree_learner": learner, "top_k": 40}
    cuts = [0, 1, rows // 3, rows // 2, rows]
    assert_as_one(backend, problem.dataset(), settings, cuts, workers=2 + seed % 2)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
@pytest.mark.parametrize("seed", range(400, 412))
def test_workers_fit_as_one(cpu, learner, seed, tmp_path):
    check_random_problem(cpu, learner, seed, tmp_path)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
def test_workers_fit_as_one_with_all_at_once(backend, learner, tmp_path):
    settings = {
        "tree_learner": learner,
        "num_leaves": 8,
        "forcedsplits_filename": written(tmp_path, split(2, 0, split(1, 0))),
        "cegb_penalty_split": 0.001,
        "cegb_penalty_feature_coupled": [3, 3, 3, 3],
        "cegb_penalty_feature_lazy": [0.01, 0.02, 0.01, 0.01],
    }
    assert_as_one(backend, smooth().dataset(), settings, [0, 250, 600], workers=2)


def test_workers_with_different_files_stop(cpu, tmp_path):
    table = smooth().dataset()._builder().table(cpu, Params())

    def work(team):
        params = Params.parse({"fs": written(tmp_path, split(team.rank, 0), f"{team.rank}.json")})
        fitted(cpu, params, replace(table, comm=team), 1)

    with pytest.raises(InputError, match="different files under forcedsplits_filename"):
        run_together(cpu, 2, work)


def test_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    from gpu_gbm.dask.cluster import local_cluster
    from tests.support.clusters import dealt, quick_starts

    problem = smooth()
    x = pd.DataFrame(problem.x, columns=["age", "net income", "debt", "term"])
    edges = [{"feature": "debt", "bin_upper_bound": [0.25]}]
    params = {
        "verbose": -1,
        "num_leaves": 6,
        "forcedsplits_filename": written(tmp_path, split("debt", 0.25)),
        "forcedbins_filename": written(tmp_path, edges, "bins.json"),
        "monotone_constraints": {"net income": 1},
        "interaction_constraints": [["age", "debt"], ["debt", "net income", "term"]],
        "max_bin_by_feature": {"age": 9},
        "cegb_penalty_feature_coupled": {"age": 2},
        "cegb_penalty_feature_lazy": {"term": 0.01},
    }
    expected = lgb.train(params, lgb.Dataset(x, problem.y), 3).model_to_string()
    with (
        quick_starts(),
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        closing(distributed.Client(cluster)) as client,
    ):
        parts = (dealt(client, values, [0, 200, 600], 2) for values in (x, pd.Series(problem.y)))
        assert lgb.dask.train(params, lgb.dask.Dataset(*parts), 3).model_to_string() == expected
