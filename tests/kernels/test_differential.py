"""Random data, forms and parameters: the CPU against CUDA, and both against what must hold.

`--fuzz FIRST:END` picks the seeds.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import gpu_gbm as lgb
from gpu_gbm import objectives
from gpu_gbm.params import Params
from tests.support.forcing import forced_and_penalized
from tests.support.losses import BUILT_IN, Grouped
from tests.support.problems import depth_of, fields, random_problem

ROUNDS = 3
RANKING = "lambdarank", "rank_xendcg"
FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}
MORE_CHOICES = {
    "alpha": [0.1, 0.9],
    "sigmoid": [0.5, 2.0],
    "is_unbalance": [True],
    "reg_sqrt": [True],
    "tweedie_variance_power": [1.1, 1.9],
    "lambdarank_truncation_level": [1, 5],
    "lambdarank_norm": [False],
    "bin_construct_sample_cnt": [10, 200],
    "enable_bundle": [False],
    "is_enable_sparse": [False],
    "feature_pre_filter": [False],
    "bagging_freq": [2],
    "top_rate": [0.01, 0.6],
    "xgboost_dart_mode": [True],
    "num_threads": [1, 3],
    "seed": [1, 2],
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("fuzz").split(":"))))


def pick(rng, options):
    return options[rng.integers(len(options))]


def labels_for(objective, signal):
    rank = np.argsort(np.argsort(signal)) / len(signal)
    if objective in ("binary", "multiclass", "multiclassova", *RANKING):
        return np.digitize(rank, [0.6] if objective == "binary" else [0.4, 0.8])
    if objective in ("poisson", "gamma", "tweedie"):
        return np.exp(3 * rank)
    return rank if objective.startswith("cross_entropy") else signal


@dataclass
class Case(Grouped):
    """`x` is always a float64 array, and `given` is the same values as the library gets them."""

    given: object = None

    def dataset(self, library=lgb):
        extras = {name: getattr(self, name) for name in ("weight", "group", "init_score")}
        return lgb.Dataset(self.given, self.y, categorical_feature=self.categorical, **extras)

    def fit(self, device):
        """The Booster, and its own scores of the rows as a training and as a validation set."""
        params = self.params | {"device_type": device, "verbose": -1, "metric": "None"}
        booster, scores = lgb.Booster(params, self.dataset()), []
        booster.add_valid(self.dataset(), "again")
        for _ in range(ROUNDS):
            booster.update()

        def note(outputs, _):
            scores.append(outputs.copy())
            return "noted", 0.0, False

        booster.eval_train(note)
        booster.eval_valid(note)
        return booster, scores


def random_case(seed, folder):
    problem, rng = random_problem(10_000 + seed), np.random.default_rng([seed, 1])
    rows = min(len(problem.y), pick(rng, [1, 2, 30, 100, 300, 300, 700, 1500]))
    x, weight = problem.x[:rows], None if problem.weight is None else problem.weight[:rows].copy()
    if weight is not None:
        weight[0] = max(weight[0], 0.5)
    if rng.random() < 0.3:
        x = np.column_stack([x, np.eye(6)[rng.integers(0, 6, rows)]])

    dtype = pick(rng, [np.float64, np.float64, np.float32, np.float16, np.int16, np.int64])
    x = (x if np.dtype(dtype).kind == "f" else np.nan_to_num(3 * x)).astype(dtype)
    form = pick(rng, list(FORMS)[: 3 if dtype is np.float16 else None])
    params = random_params(rng, problem.params, x.shape[1])
    case = Case(x.astype(float), None, params, weight, problem.categorical, given=FORMS[form](x))
    case.y = labels_for(params["objective"], problem.y[:rows] + 0.01 * rng.normal(size=rows))
    if params["objective"] in RANKING:
        case.group = np.diff(np.unique([0, rows, *rng.integers(0, rows, rows // 20)]))
    if params.get("boosting") != "rf" and rng.random() < 0.15:
        # From further off, Newton's steps diverge under a log link, which is rightly an error.
        case.init_score = 0.3 * rng.normal(size=rows * params["num_class"])
    return forced_and_penalized(case, seed, folder) if seed % 5 == 4 else case


def random_params(rng, params, columns):
    params |= {name: pick(rng, own) for name, own in MORE_CHOICES.items() if rng.random() < 0.15}
    params["objective"] = objective = pick(rng, BUILT_IN)
    params["num_class"] = 3 if objective.startswith("multiclass") else 1
    params.setdefault("min_data_in_leaf", 3)
    for name, filler in ("monotone_constraints", 0), ("feature_contri", 1):
        if name in params:
            params[name] += [filler] * (columns - len(params[name]))
    if objectives.from_params(
        Params.parse({"objective": objective, "num_class": params["num_class"]})
    ).renews_leaves:
        params.pop("monotone_constraints", None)
    if "data_sample_strategy" in params:
        params.pop("bagging_freq", None)
    elif rng.random() < 0.1:
        params |= {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
    return params


def check_shapes(case, booster):
    params = Params.parse(case.params)
    children = fields(booster, "left_child"), fields(booster, "right_child")
    for left, right, counts in zip(*children, fields(booster, "leaf_count"), strict=True):
        if len(left):
            assert len(counts) <= params.num_leaves
            assert counts.min() >= max(
                1, 0 if params.forcedsplits_filename else params.min_data_in_leaf
            )
            assert params.max_depth <= 0 or depth_of(left, right) <= params.max_depth


def check_counts(case, booster):
    params = Params.parse(case.params)
    present = case.x if case.weight is None else case.x[case.weight > 0]
    leaves = booster.predict(present, pred_leaf=True).reshape(len(present), -1)
    for own, counts in zip(leaves.T, fields(booster, "leaf_count"), strict=True):
        found = np.bincount(own, minlength=len(counts))
        assert np.all(
            found >= counts if params.uses_goss or params.uses_bagging else found == counts
        )


def check_monotone(case, booster):
    for feature, direction in enumerate(case.params.get("monotone_constraints", [])):
        values = np.unique(case.x[:, feature])
        values = values[
            np.isfinite(values) & ((values != 0) | ("zero_as_missing" not in case.params))
        ]
        if direction and len(values):
            sweep = np.repeat(case.x[:8, None], len(values), axis=1)
            sweep[:, :, feature] = values
            scores = booster.predict(sweep.reshape(-1, case.x.shape[1]), raw_score=True)
            assert np.all(direction * np.diff(scores.reshape(*sweep.shape[:2], -1), axis=1) >= 0)


def test_what_must_hold(seed, tmp_path):
    case = random_case(seed, tmp_path)
    booster, scores = case.fit("cpu")
    check_shapes(case, booster)
    check_counts(case, booster)
    check_monotone(case, booster)

    predicted, raw = booster.predict(case.given), booster.predict(case.x, raw_score=True)
    assert np.isfinite(raw).all()
    np.testing.assert_array_equal(*scores)
    if case.init_score is None:
        np.testing.assert_array_equal(scores[0], predicted)
    shares = booster.predict(case.x, pred_contrib=True).reshape(raw.size, -1)
    size = max(np.abs(values).max() for values in fields(booster, "leaf_value", float))
    np.testing.assert_allclose(shares.sum(axis=1), raw.ravel(), atol=1e-9 * size)

    loaded = lgb.Booster(model_str=(file := booster.model_to_string()))
    assert loaded.model_to_string() == file
    np.testing.assert_array_equal(loaded.predict(case.x), predicted)
    case.given = case.x
    assert case.fit("cpu")[0].model_to_string() == file


def test_the_devices_agree(cuda, seed, tmp_path):
    case = random_case(seed, tmp_path)

    def results(device):
        booster, scores = case.fit(device)
        outputs = [booster.predict(case.x[:20], pred_contrib=shap) for shap in (False, True)]
        return booster.model_to_string(), [*scores, *outputs]

    np.testing.assert_equal(results("cuda"), results("cpu"))
