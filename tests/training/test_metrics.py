"""Every metric against LightGBM's, on the same scores."""

import numpy as np
import pytest

from gpu_gbm import InputError, metrics, objectives
from gpu_gbm.params import Params
from gpu_gbm.params.choices import METRICS
from tests.support.losses import problem_for, targets_of

lightgbm = pytest.importorskip("lightgbm")

COSTS = [7, 1, 2, 3, 0, 0.5, 1, 4, 0]
CASES = [
    ("regression", "l2,rmse,l1,r2,mape,quantile,huber,fair", {"alpha": 0.7, "fair_c": 2}),
    ("poisson", "poisson,tweedie,gamma,gamma_deviance", {"tweedie_variance_power": 1.3}),
    ("binary", "binary_logloss,binary_error,auc,average_precision,l2", {}),
    ("cross_entropy", "cross_entropy,kullback_leibler,auc", {}),
    ("cross_entropy_lambda", "cross_entropy_lambda", {}),
    ("cross_entropy_lambda", "cross_entropy_lambda,l2", {"objective": "custom"}),
    ("multiclass", "multi_logloss,multi_error,auc_mu", {}),
    ("multiclassova", "multi_error,auc_mu", {"multi_error_top_k": 2, "auc_mu_weights": COSTS}),
    ("multiclass", "multi_error,auc_mu", {"objective": "custom"}),
    ("lambdarank", "ndcg,map", {}),
    ("lambdarank", "map,ndcg", {"eval_at": [200, 3, 30], "label_gain": [0, 2, 3, 4, 20]}),
]


def measure(backend, params, scores, *columns):
    params, targets = Params.parse(params), targets_of(backend, *columns)
    scores = backend.to_device(np.array(scores, float, ndmin=2))
    outputs = objectives.from_params(params).transform(backend, scores)
    return [
        (metric.title, metric.measure(targets, scores, outputs).read(), metric.higher_is_better)
        for metric in metrics.from_params(params)
    ]


def value(backend, params, scores, *columns):
    return measure(backend, params, scores, *columns)[0][1]


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize(("objective", "names", "extra"), CASES)
def test_measuring_again_makes_no_host_wait(cuda, emulator, objective, names, extra, weighted):
    """The emulator takes CuPy's sorts not to wait: they run under Thrust's `par_nosync`."""
    problem = problem_for(objective, weighted, metric=names)
    params = Params.parse(problem.params | extra)
    targets = targets_of(cuda, problem.y, problem.weight, problem.group)
    scores = cuda.to_device(np.random.default_rng(0).random((params.num_class, len(problem.y))))
    outputs, chosen = (
        objectives.from_params(params).transform(cuda, scores),
        metrics.from_params(params),
    )
    first = [metric.measure(targets, scores, outputs).read() for metric in chosen]
    with emulator.counting() as counted:
        queued = [metric.measure(targets, scores, outputs) for metric in chosen]
    assert counted.host_waits == counted.bytes_to_device == 0
    assert [pending.read() for pending in queued] == first


def test_the_cases_hold_every_metric():
    assert {name for _, names, _ in CASES for name in names.split(",")} == {*METRICS.built} - {
        "none",
        *("aft_nloglik", "cox_nloglik", "concordance"),  # in test_survival.py
        "mrr",  # LightGBM lacks it, so test_query_ids.py has it
    }


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize(("labels", "names", "settings"), CASES)
def test_values_are_lightgbms_on_both_devices(cpu, cuda, labels, names, settings, weighted):
    problem = problem_for(labels, weighted)
    params = problem.params | settings | {"metric": names, "verbose": -1}
    scores = np.random.default_rng(1).integers(-20, 20, (params.get("num_class", 1), 600)) / 8
    if weighted and "ndcg" in names:  # LightGBM gives a query with no relevant row the weight 1
        problem.y[np.cumsum(problem.group) - 1] = 1
    problem.init_score = scores.ravel()
    theirs, expected = lightgbm.Booster(params, problem.dataset(lightgbm)), []
    for _, name, number, higher, *_ in theirs.eval_train():
        if name == "gamma_deviance":  # LightGBM's is a sum
            number /= problem.weight.sum() if weighted else 600
        expected.append((name, pytest.approx(number, 1e-6), higher or name == "r2"))  # it says not

    arguments = params, scores, problem.y, problem.weight, problem.group
    found = measure(cpu, *arguments)
    assert found == expected
    assert measure(cuda, *arguments) == found


@pytest.mark.parametrize(("labels", "names", "settings"), CASES[:7])
def test_rows_of_weight_zero_are_absent(cpu, labels, names, settings):
    problem = problem_for(labels, weighted=True)
    params, kept = problem.params | settings | {"metric": names}, np.arange(600) % 3 > 0
    scores = np.random.default_rng(1).normal(size=(params.get("num_class", 1), 600))
    without = measure(cpu, params, scores[:, kept].copy(), problem.y[kept], problem.weight[kept])
    assert measure(cpu, params, scores, problem.y, problem.weight * kept) == without


@pytest.mark.parametrize("name", ["auc", "average_precision", "ndcg", "map", "r2"])
def test_a_perfect_fit_or_a_constant_label_scores_exactly_one(backend, name):
    label, weight = np.arange(90.0) % 3, np.random.default_rng(0).random(90)
    for y in (label, label * 0, label * 0 + 1):
        assert value(backend, {"metric": name}, y, y, weight, [40, 50]) == 1


@pytest.mark.parametrize("positives", [1, 4096, 4097, 8500])
def test_auc_whichever_class_is_larger(cpu, positives):
    scores = np.random.default_rng(0).integers(0, 3000, 9000)
    high, low = scores[:positives, None], scores[positives:]
    expected = ((high > low).mean() + (high >= low).mean()) / 2
    found = value(cpu, {"metric": "auc"}, scores, np.arange(9000) < positives)
    assert found == pytest.approx(expected, 1e-14)


def test_auc_mu_passes_over_an_absent_class(cpu):
    params = {"objective": "multiclass", "num_class": 3, "metric": "auc_mu"}
    assert value(cpu, params, [[3, 1, 2, 0], [9, 0, 0, 9], [0, 0, 0, 0]], [0, 0, 2, 2]) == 0.75


def test_a_query_with_no_relevant_row_counts_by_its_weight(cpu):
    params = {"metric": "ndcg", "eval_at": 1}
    assert value(cpu, params, [1, 0, 1, 0], [0, 0, 0, 1], [3, 3, 1, 1], [2, 0, 2]) == 0.75


def test_tweedie_of_power_one_is_poisson(cpu):
    params = {"metric": "tweedie,poisson", "tweedie_variance_power": 1}
    tweedie, poisson = measure(cpu, params, [1, 2], [0, 3])
    assert tweedie[1] == poisson[1]


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"metric": "gamma"}, -1, "row 1 has label -1"),
        ({"metric": "gamma_deviance"}, 0, "row 1 has label 0"),
        ({"metric": "kldiv"}, 2, "row 1 has label 2"),
        ({"metric": "ndcg", "label_gain": [0, 1]}, 2, "row 1 has label 2"),
        ({"metric": "auc_mu", "objective": "custom", "num_class": 2}, 2, "row 1 has label 2"),
    ],
)
def test_the_first_bad_label_is_named(backend, params, label, message):
    with pytest.raises(InputError, match=message):
        measure(backend, params, [1, 2, 3], [1, label, label], None, [3])


def test_a_ranking_metric_needs_queries(cpu):
    with pytest.raises(InputError, match="Metric map needs queries"):
        measure(cpu, {"metric": "map"}, [1, 2], [0, 1])
