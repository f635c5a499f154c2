"""A small problem for every objective, and a way to its derivatives."""

from dataclasses import dataclass

import numpy as np

import gpu_gbm as lgb
from gpu_gbm import objectives
from gpu_gbm.data.table import MetaInfo
from gpu_gbm.objectives.bind import bind
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.params import Params
from gpu_gbm.params.choices import OBJECTIVES, SURVIVAL_OBJECTIVES
from tests.support.problems import Problem

# Those that LightGBM has too. tests/support/survival.py has problems for the others.
BUILT_IN = [name for name in OBJECTIVES.built if name not in ("custom", *SURVIVAL_OBJECTIVES)]
QUERY_SIZES = [1, 2, 7, 30, 31, 64, 129, 336]


@dataclass
class Grouped(Problem):
    group: list | None = None
    position: np.ndarray | None = None
    init_score: np.ndarray | None = None

    def dataset(self, library=lgb):
        extras = {name: getattr(self, name) for name in ("group", "position", "init_score")}
        return library.Dataset(self.x, self.y, weight=self.weight, **extras)


def problem_for(objective, weighted=False, seed=0, **params):
    """Labels and weights fit float32, in which LightGBM holds them."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 10, (sum(QUERY_SIZES), 3)).astype(float)
    signal = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 40 - 0.5 + 0.4 * rng.normal(size=len(x))
    if objective in ("multiclass", "multiclassova"):
        y, params["num_class"] = np.digitize(signal, [0, 1]), 3
    elif objective in ("lambdarank", "rank_xendcg"):
        y = np.digitize(signal, [0, 0.5, 1, 1.5])
    elif objective in ("poisson", "gamma", "tweedie"):
        y = np.exp(signal)
    elif objective.startswith("cross_entropy"):
        y = np.clip(0.4 + signal / 3, 0, 1)
    else:
        y = signal > 0.5 if objective == "binary" else 3 * signal
    weight = rng.integers(1, 99, len(x)) / 32 if weighted else None
    params = {"objective": objective, "num_leaves": 4, "min_data_in_leaf": 1} | params
    return Grouped(x, y.astype(np.float32).astype(float), params, weight, group=QUERY_SIZES)


def targets_of(backend, label, weight=None, group=None, position=None):
    def moved(array, dtype):
        return None if array is None else backend.to_device(np.asarray(array, dtype))

    table = MetaInfo(
        label=moved(label, float),
        weight=moved(weight, float),
        query_starts=None if group is None else np.cumsum([0, *group]),
        position=moved(position, np.int32),
    )
    return Metadata(backend, table)


def bound_loss(backend, problem, state=()):
    targets = targets_of(backend, problem.y, problem.weight, problem.group, problem.position)
    return bind(objectives.from_params(Params.parse(problem.params)), targets, dict(state))


def derivatives(backend, bound, scores, iteration=0):
    """Gradients and hessians, as [2, class, row]."""
    out = backend.xp.ones((2, *scores.shape), np.float32)
    planes = tuple(out[:1] if bound.constant_hessian else out)
    bound.differentiate(backend.to_device(scores), iteration, planes)
    return backend.to_host(out)


# Each objective parameter, with a value that changes the trees.
OBJECTIVE_SETTINGS = [
    *((name, {"reg_sqrt": True}) for name in ("regression", "regression_l1", "fair", "mape")),
    ("quantile", {"reg_sqrt": True}),
    ("quantile", {"alpha": 0.25}),
    ("huber", {"alpha": 2.0}),
    ("fair", {"fair_c": 3.0}),
    ("poisson", {"poisson_max_delta_step": 0.2}),
    ("tweedie", {"tweedie_variance_power": 1.2}),
    ("gamma", {"boost_from_average": False}),
    *(
        (name, setting)
        for name in ("binary", "multiclassova")
        for setting in ({"sigmoid": 0.7}, {"is_unbalance": True}, {"scale_pos_weight": 3.0})
    ),
    ("lambdarank", {"sigmoid": 2.0}),
    ("lambdarank", {"lambdarank_norm": False}),
    ("lambdarank", {"lambdarank_truncation_level": 3}),
    ("lambdarank", {"lambdarank_truncation_level": 1000}),
    ("lambdarank", {"label_gain": [0, 1, 1, 2, 9]}),
    ("lambdarank", {"lambdarank_position_bias_regularization": 0.5}),
    ("rank_xendcg", {"objective_seed": 1}),
]
