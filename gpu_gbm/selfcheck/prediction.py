"""Checks of the kernels that predict and explain, on a model that the CPU trained."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import scipy.sparse

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.backend.predict.forest import EarlyStop, PackedForest
from gpu_gbm.backend.predict.linear import LinearArrays
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.inputs.matrix import as_matrix
from gpu_gbm.engine import train
from gpu_gbm.model import reader
from gpu_gbm.model.forest import Forest
from gpu_gbm.predict.flatten import pack
from gpu_gbm.predict.shap_paths import plan_tour
from gpu_gbm.selfcheck import tables
from gpu_gbm.selfcheck.comparison import Check, Output

ROWS, TREES = 301, 4


@cache
def _model() -> tuple[Forest, PackedForest, HostArray]:
    x, y = tables.mixed()
    data = Dataset(x, y, categorical_feature=tables.CATEGORICAL)
    booster = train(tables.running_on(devices.cpu()), data, TREES)
    forest = reader.from_text(booster.model_to_string()).forest
    return forest, pack(forest, 1), x[:ROWS]


def scores(backend: Backend) -> Iterator[Output]:
    _, packed, x = _model()
    predictor = backend.predictor(packed)
    rest = np.arange(x.shape[1]), 0, TREES
    yield Output("make_keys or list_leaves", "leaves", backend.to_host(predictor.leaves(x, *rest)))
    sums = backend.to_host(predictor.scores(x, *rest))
    yield Output("sum_leaves", "scores", sums)
    margin = np.median(2 * abs(sums))
    early = predictor.early_scores(x, *rest, EarlyStop(period=1, margin=float(margin)))
    yield Output("sum_leaves_until_clear", "scores that stop early", backend.to_host(early))
    sparse = as_matrix(scipy.sparse.csr_matrix(x)).values
    found = backend.to_host(predictor.scores(sparse, *rest))
    yield Output("make_keys", "scores of sparse rows", found)


def shap_values(backend: Backend) -> Iterator[Output]:
    forest, packed, x = _model()
    explainer = backend.explainer(packed, plan_tour(forest, packed))
    values = explainer.shap_values(x, np.arange(x.shape[1]))
    yield Output("integrate_shap", "SHAP values", backend.to_host(values))


def linear_leaves(backend: Backend) -> Iterator[Output]:
    rng = np.random.default_rng(0)
    x = tables.numbers()[0][:ROWS].astype(np.float64)
    per_tree, terms = 5, 2
    leaves = TREES * per_tree
    forest = LinearArrays(
        leaf_starts=np.arange(TREES) * per_tree,
        constants=rng.normal(size=leaves),
        fallbacks=rng.normal(size=leaves),
        term_starts=np.arange(leaves + 1) * terms,
        columns=rng.integers(0, x.shape[1], leaves * terms),
        coefficients=rng.normal(size=leaves * terms),
    )
    reached = backend.to_device(rng.integers(0, per_tree, (ROWS, TREES), np.int32))
    on_device = LinearArrays(*map(backend.to_device, forest))
    sums = backend.linear_sums(on_device, backend.to_device(x), reached, 0, 2)
    yield Output("sum_linear_leaves", "sums", backend.to_host(sums))


CHECKS: dict[str, Check] = {
    "prediction": scores,
    "SHAP values": shap_values,
    "linear leaves": linear_leaves,
}
