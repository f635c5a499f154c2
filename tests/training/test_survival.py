"""The mathematics of the survival objectives and metrics, against plain formulas and peers."""

import math
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import gpu_gbm as lgb
from gpu_gbm import metrics, objectives
from gpu_gbm.backend.ops.math import erfcx
from gpu_gbm.objectives.bind import bind
from gpu_gbm.objectives.running_sums import running_sums
from gpu_gbm.params import Params
from tests.support import survival
from tests.support.losses import derivatives
from tests.support.problems import trees
from tests.support.survival import AFTS, COX, aft_losses, censored, cox_loss, name_of

afts = pytest.mark.parametrize("params", AFTS, ids=name_of)
every_objective = pytest.mark.parametrize("params", [COX, *AFTS], ids=name_of)
weightings = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])


def loss_of(backend, problem):
    objective = objectives.from_params(Params.parse(problem.params))
    return bind(objective, problem.metadata(backend), {})


def derivatives_at(backend, problem, scores):
    return derivatives(backend, loss_of(backend, problem), scores[None])[:, 0]


def measured(backend, problem, scores, metric=None):
    (metric,) = metrics.from_params(Params.parse(problem.params, {"metric": metric}))
    return metric.measure(problem.metadata(backend), backend.to_device(scores[None]), None).read()


def random_scores(problem, spread=1.0):
    return np.random.default_rng(1).normal(0, spread, len(problem.y))


def test_erfcx_is_accurate_at_any_size(backend):
    x = np.concatenate([np.linspace(0, 30, 500), np.geomspace(1e-20, 1e300, 500), [np.inf]])
    found = backend.fuse(erfcx)(backend.to_device(x), out=backend.xp.empty(len(x)))
    np.testing.assert_allclose(backend.to_host(found), special.erfcx(x), rtol=3e-15)


@pytest.mark.parametrize("span", [1, 700])
def test_running_sums_keep_the_digits_of_small_sums(backend, span):
    values = np.sort(np.exp(np.random.default_rng(0).uniform(-span, span, 200)))
    values[:2] = 0, 5e-324
    found = running_sums(backend, backend.to_device(values.copy()))
    exact = list(map(float, accumulate(map(Fraction, values))))
    np.testing.assert_allclose(backend.to_host(found), exact, rtol=5e-16)


@afts
@pytest.mark.parametrize("spread", [1, 6])
def test_aft_derivatives_match_finite_differences(cpu, params, spread):
    problem = censored(params, weighted=True)
    scores = random_scores(problem, spread)
    gradients, hessians = derivatives_at(cpu, problem, scores)
    below, here, above = (
        problem.weight * aft_losses(problem, scores + d) for d in (-1e-3, 0, 1e-3)
    )
    np.testing.assert_allclose(gradients, (above - below) / 2e-3, rtol=1e-5, atol=1e-5)
    least = np.minimum(np.abs(gradients) / 0.7, problem.weight / 0.7**2) / 16
    expected = np.maximum((above - 2 * here + below) / 1e-6, least)
    np.testing.assert_allclose(hessians, expected, rtol=1e-4, atol=1e-5)


@afts
@pytest.mark.parametrize("distance", [50, 1e3, 1e6])
def test_aft_derivatives_reach_their_limits_far_in_the_tails(cpu, params, distance):
    problem, scale = censored(params), params["aft_loss_distribution_scale"]
    for side, bound in (1, problem.upper), (-1, problem.y):
        found = derivatives_at(cpu, problem, np.full(300, side * distance))
        is_open = (bound == 0) | (bound == np.inf)
        np.testing.assert_allclose(found[:, is_open], 0, atol=1e-20)
        gradients, hessians = found[:, ~is_open]
        if name_of(params) == "normal":
            residuals = side * distance - np.log(bound[~is_open])
            np.testing.assert_allclose(gradients, residuals / scale**2, rtol=1e-3)
            np.testing.assert_allclose(hessians, 1 / scale**2, rtol=1e-3)
        elif (name_of(params), side) == ("extreme", -1):
            np.testing.assert_allclose(gradients / hessians, -scale, rtol=1e-6)
        else:
            np.testing.assert_allclose(gradients, side / scale, rtol=1e-6)
            np.testing.assert_allclose(hessians, 1 / (16 * scale**2), rtol=1e-6)


@afts
@pytest.mark.parametrize("width", [1e-4, 2e-6, 1e-9, 1e-13])
def test_a_narrow_interval_acts_as_its_time(cpu, params, width):
    problem = censored(params, intervals=False)
    problem.upper, scores = problem.y, random_scores(problem)
    exact, density = derivatives_at(cpu, problem, scores), measured(cpu, problem, scores)
    problem.upper = problem.y * (1 + width)
    np.testing.assert_allclose(derivatives_at(cpu, problem, scores), exact, rtol=5e-3, atol=5e-3)
    expected = density - np.log(problem.upper - problem.y).mean()
    assert measured(cpu, problem, scores) == pytest.approx(expected, rel=1e-3)


@afts
def test_a_row_without_bounds_has_no_say(cpu, params):
    problem = censored(params)
    problem.y[:], problem.upper[:] = 0, np.inf
    scores = random_scores(problem, 100)
    assert not derivatives_at(cpu, problem, scores).any()
    assert measured(cpu, problem, scores) == pytest.approx(0, abs=1e-300)


@afts
def test_aft_starts_from_the_best_constant(cpu, params):
    problem = censored(params, weighted=True)
    best = optimize.minimize_scalar(lambda s: problem.weight @ aft_losses(problem, s), (-1, 1)).x
    assert loss_of(cpu, problem).base_scores()[0] == pytest.approx(best, abs=2e-3)


@afts
@pytest.mark.parametrize("spread", [1, 60])
def test_the_aft_likelihood_is_scipys(backend, params, spread):
    problem = censored(params, weighted=True)
    scores = random_scores(problem, spread)
    scores = np.maximum(scores, -3) if name_of(params) == "extreme" else scores  # or one row is all
    expected = np.average(aft_losses(problem, scores), weights=problem.weight)
    assert measured(backend, problem, scores) == pytest.approx(expected, rel=1e-12)


@weightings
def test_cox_gradients_match_finite_differences(cpu, weighted):
    problem = censored(COX, 80, weighted)
    scores = random_scores(problem)
    gradients, hessians = derivatives_at(cpu, problem, scores)
    steps = np.eye(80) * 1e-3
    below, above = (np.array([cox_loss(problem, scores + d) for d in s * steps]) for s in (-1, 1))
    np.testing.assert_allclose(gradients, (above - below) / 2e-3, rtol=1e-5, atol=1e-6)
    diagonal = (above - 2 * cox_loss(problem, scores) + below) / 1e-6
    assert np.all(hessians >= diagonal - 1e-5)
    assert np.median(hessians[diagonal > 1e-3] / diagonal[diagonal > 1e-3]) < 1.05


@pytest.mark.parametrize("offset", [0, 1e4])
def test_cox_is_exact_when_risks_span_hundreds_of_orders(backend, offset):
    problem = censored(COX, weighted=True)
    scores = offset + random_scores(problem) - 500 * problem.y.argsort().argsort() / 300
    expected = problem.weight * survival.expected_events(problem, scores, scores, problem.y)
    gradients, hessians = derivatives_at(backend, problem, scores)
    np.testing.assert_allclose(hessians, expected, rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(gradients, expected - problem.weight * problem.event, 1e-6, 1e-6)
    loss = cox_loss(problem, scores) / (problem.weight @ problem.event)
    assert measured(backend, problem, scores) == pytest.approx(loss, rel=1e-11)
    assert np.isfinite(derivatives_at(backend, problem, scores * 1e6)).all()


@weightings
@pytest.mark.parametrize("params", [COX, AFTS[0]], ids=name_of)
@pytest.mark.parametrize("distinct", [1, 2, 9, 10**9])
def test_concordance_counts_every_pair(backend, params, weighted, distinct):
    problem = censored(params, weighted=weighted)
    risks = np.random.default_rng(2).integers(0, distinct, 300) - 1.0
    found = measured(backend, problem, risks if params is COX else -risks, "concordance")
    assert found == pytest.approx(survival.concordance(problem, risks), rel=1e-12)


def test_rows_without_events_measure_as_neutral(backend):
    problem = censored(COX)
    problem.upper[:] = np.inf
    assert measured(backend, problem, random_scores(problem), "concordance") == 0.5
    assert measured(backend, problem, random_scores(problem)) == 0


@weightings
@every_objective
def test_devices_agree(cuda, params, weighted):
    problem = censored(params, weighted=weighted)
    assert problem.file("cuda") == problem.file("cpu")


@pytest.mark.parametrize("params", [COX, AFTS[0]], ids=name_of)
def test_a_weight_acts_as_copies_of_a_row(params):
    problem = censored(params | {"min_data_in_leaf": 0, "min_data_in_bin": 1}, weighted=True)
    problem.x = problem.x.round(1)
    copies = problem.take(np.repeat(np.arange(300), problem.weight.astype(int)))
    copies.weight = None
    curves = (own.train().predict_survival(copies.x, [0.5, 2]) for own in (problem, copies))
    np.testing.assert_allclose(*curves, rtol=1e-4)


def test_each_aft_parameter_changes_the_trees():
    settings = [*AFTS, AFTS[0] | {"aft_loss_distribution_scale": 2}]
    assert len({trees(censored(params).file()) for params in settings}) == 4


@every_objective
def test_a_model_finds_the_true_order(params):
    problem, test = censored(params, 2000), censored(params, seed=1)
    found = survival.concordance(test, problem.train(rounds=60).predict_risk(test.x))
    assert found > survival.concordance(test, test.x[:, 1] / 2 - test.x[:, 0]) - 0.015


@afts
def test_aft_learns_when_most_rows_start_far_in_a_tail(params):
    problem = censored(params | {"aft_loss_distribution_scale": 0.05}, 1000, intervals=False)
    problem.y = problem.upper = np.exp(3 * problem.x[:, 0])
    errors = problem.train(rounds=200).predict(problem.x, raw_score=True) - np.log(problem.y)
    assert np.median(np.abs(errors)) < 0.2


def test_cox_and_concordance_are_scikit_survivals(cpu):
    datasets, linear, scoring = (
        pytest.importorskip(f"sksurv.{name}") for name in ("datasets", "linear_model", "metrics")
    )
    x, y = datasets.load_whas500()
    x, event, time = x.astype(float).to_numpy(), y["fstat"], y["lenfol"].copy()
    problem = survival.Censored(x, time, COX, upper=np.where(event, time, np.inf))
    model = problem.train(rounds=10)
    scores = model.predict_risk(x)

    expected = scoring.concordance_index_censored(event, time, scores, tied_tol=0)[0]
    assert measured(cpu, problem, scores, "concordance") == pytest.approx(expected, rel=1e-12)
    optimizer = linear.coxph.CoxPHOptimizer(scores[:, None], event, time, np.zeros(1), "breslow")
    expected = optimizer.nlog_likelihood(np.ones(1)) * len(y) / event.sum()
    assert measured(cpu, problem, scores) == pytest.approx(expected, rel=1e-12)
    curves = linear.coxph.BreslowEstimator().fit(scores, event, time).get_survival_function(scores)
    expected = [curve(time[:50]) for curve in curves]
    np.testing.assert_allclose(model.predict_survival(x, time[:50]), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("noise", "fitter", "location", "shape", "power"),
    [
        ("normal", "LogNormalAFTFitter", "mu_", "sigma_", 1),
        ("logistic", "LogLogisticAFTFitter", "alpha_", "beta_", -1),
        ("extreme", "WeibullAFTFitter", "lambda_", "rho_", -1),
    ],
)
def test_the_aft_likelihood_is_lifelines(cpu, noise, fitter, location, shape, power):
    lifelines = pytest.importorskip("lifelines")
    problem = censored(AFTS[0])
    if noise == "normal":  # that fitter fails on a bound of 0 or of infinity
        problem.y, problem.upper = problem.y.clip(1e-3), problem.upper.clip(max=1e3)
    frame = pd.DataFrame({"x": problem.x[:, 0], "lower": problem.y, "upper": problem.upper})
    fitted = getattr(lifelines, fitter)().fit_interval_censoring(frame, "lower", "upper")
    scores = fitted.params_[location]["Intercept"] + fitted.params_[location]["x"] * problem.x[:, 0]
    scale = math.exp(power * fitted.params_[shape]["Intercept"])
    problem.params |= {"aft_loss_distribution": noise, "aft_loss_distribution_scale": scale}
    assert measured(cpu, problem, scores) == pytest.approx(-fitted.log_likelihood_ / 300, rel=1e-9)


def test_xgboost_has_the_same_names_and_the_same_losses():
    xgb = pytest.importorskip("xgboost")
    for params in COX, *AFTS:
        problem = censored(params)
        params = params | {"objective": f"survival:{params['objective']}", "nthread": 1}
        params.pop("aft_loss_distribution_scale", None)  # XGBoost 3.5's metric ignores it
        scores = random_scores(problem, 0.5).astype(np.float32)
        signed = np.where(problem.event, problem.y, -problem.y)
        data = xgb.DMatrix(problem.x, signed, base_margin=scores, **problem.bounds)
        name, value = (
            xgb.train(params | {"eta": 0}, data, 1).eval(data).rpartition("eval-")[2].split(":")
        )
        ours = lgb.Booster(params | {"metric": name}, problem.dataset(init_score=scores))
        assert ours.eval_train()[0].metric_value == pytest.approx(float(value), rel=1e-4)
