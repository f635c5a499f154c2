"""Workers that share censored rows train the model of the whole table, baseline hazard included."""

from contextlib import closing

import numpy as np
import pytest

import gpu_gbm as lgb
from tests.distributed.test_shards import assert_as_one
from tests.support.survival import AFTS, COX, censored, name_of

both = pytest.mark.parametrize("params", [COX, AFTS[2]], ids=name_of)


@both
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_shards_give_the_same_model_and_metrics(backend, params, weighted):
    problem = censored(params, weighted=weighted)
    problem.upper[1:100] = np.inf  # all the rows of one worker
    params = problem.params | {"metric": [params["objective"], "concordance"]}
    cuts, valid_cuts = [0, 1, 100, 150, 300], [0, 120, 200]  # one worker validates on nothing
    assert_as_one(backend, params, lambda rows: problem.take(rows).dataset(), cuts, 3, valid_cuts)


def test_a_dask_cluster_stops_early_with_the_model_of_one_machine(tmp_path):
    distributed = pytest.importorskip("distributed")
    from gpu_gbm.dask.cluster import local_cluster
    from tests.support.clusters import dealt, quick_starts

    stopping = {"learning_rate": 0.9, "early_stopping_round": 2, "device": "cpu"}
    stopping |= {"snapshot_freq": 2, "output_model": str(tmp_path / "model")}
    problems = [censored(COX | stopping, seed=seed) for seed in (0, 1)]
    params = problems[0].params
    alone = lgb.train(params, problems[0].dataset(), 30, problems[1].dataset())
    with (
        quick_starts(),
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        closing(distributed.Client(cluster)) as client,
    ):
        training, valid = (
            lgb.dask.Dataset(dealt(client, own.x, [0, 70, 200, 300], 2), **own.bounds)
            for own in problems
        )
        together = lgb.dask.train(params, training, 30, valid)
    assert 0 < together.best_iteration < 28
    assert "baseline_hazard" in together.model_to_string()
    assert together.model_to_string() == alone.model_to_string()
