"""Checks of the kernels that grow trees, through fits of one round."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.engine import train
from gpu_gbm.selfcheck import tables
from gpu_gbm.selfcheck.comparison import Check, Output
from gpu_gbm.selfcheck.models import model_outputs, trained

HELD_OUT = 500  # rows
COMPACTED_SHAPE = 2**18, 64  # a GPU copies the sampled columns out of no smaller table


def _one_round(
    backend: Backend, mixed: bool = False, adds: str | None = None, **params: Any
) -> Iterator[Output]:
    """`adds` names the kernels that only these parameters run, which are suspects too."""
    x, y = tables.mixed() if mixed else tables.numbers()
    if "objective" in params:
        y = np.digitize(y, [0.5, 1.5][: params.get("num_class", 2) - 1])
    categorical = tables.CATEGORICAL if mixed else []
    data = Dataset(x[HELD_OUT:], y[HELD_OUT:], categorical_feature=categorical)
    scores: dict[Dataset, HostArray] = {}

    def keep_scores(predicted: HostArray, rows: Dataset) -> tuple[str, float, bool]:
        scores[rows] = np.array(predicted)
        return "nothing", 0.0, False

    valid = data.create_valid(x[:HELD_OUT], y[:HELD_OUT])
    params |= tables.running_on(backend) | {"metric": "none"}
    booster = train(params, data, 1, [data, valid], feval=keep_scores)
    for kernel, name, values in (
        *model_outputs(booster.model_to_string()),
        Output("assign_leaves", "training scores", scores[data]),
        Output("find_leaves", "validation scores", scores[valid]),
    ):
        yield Output(f"{kernel} (or {adds})" if adds else kernel, name, values)


def _compacted(backend: Backend) -> Iterator[Output]:
    x = np.random.default_rng(0).random(COMPACTED_SHAPE, np.float32)
    params = {"feature_fraction": 0.2, "num_leaves": 4}
    for kernel, name, values in trained(backend, Dataset(x, x.sum(axis=1)), params, rounds=1):
        yield Output(f"{kernel} (or compact_columns)", name, values)


CHECKS: dict[str, Check] = {
    "one split": partial(_one_round, num_leaves=2),
    "a tree": partial(_one_round, num_leaves=31),
    "a deep tree with hessians": partial(
        _one_round, objective="binary", num_leaves=255, min_data_in_leaf=2
    ),
    "a tree for each class": partial(_one_round, objective="multiclass", num_class=3),
    "categories, bundles and sparse rows": partial(
        _one_round, mixed=True, adds="mark_rows", min_data_per_group=10
    ),
    "sampled rows and features": partial(
        _one_round,
        mixed=True,
        adds="sample_features",
        bagging_fraction=0.5,
        bagging_freq=1,
        feature_fraction=0.5,
        feature_fraction_bynode=0.7,
    ),
    "a few columns of a large table": _compacted,
    "monotone constraints": partial(_one_round, monotone_constraints=[1, 0, -1, 0]),
    "feature costs": partial(  # the coupled ones make trees force their splits
        _one_round,
        adds="count_unpaid",
        cegb_penalty_feature_coupled=[5, 5, 5, 5],
        cegb_penalty_feature_lazy=[0, 0.001, 0.002, 0.001],
    ),
}
