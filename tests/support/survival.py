"""Censored problems, and slow but plain formulas for what the survival code computes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

import gpu_gbm as lgb
from tests.support.losses import targets_of
from tests.support.problems import Problem

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
COX = {"objective": "cox"}
AFTS = [
    {"objective": "aft", "aft_loss_distribution": name, "aft_loss_distribution_scale": 0.7}
    for name in NOISES
]


def name_of(params):
    return params.get("aft_loss_distribution", params["objective"])


@dataclass
class Censored(Problem):
    """`y` is the lower bound."""

    upper: np.ndarray | None = None

    @property
    def event(self):
        return self.y == self.upper

    @property
    def bounds(self):
        return {"label_lower_bound": self.y, "label_upper_bound": self.upper}

    def dataset(self, **arguments):
        return lgb.Dataset(self.x, weight=self.weight, **self.bounds, **arguments)

    def take(self, rows):
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], upper=self.upper[rows], weight=weight)

    def metadata(self, backend):
        metadata = targets_of(backend, self.y, self.weight)
        metadata.label_upper_bound = backend.to_device(self.upper)
        return metadata


def censored(params, rows=300, weighted=False, seed=0, intervals=None):
    """With tied times and right-censoring, and by default under aft the other kinds too."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    time = np.ceil(8 * np.exp(x[:, 0] - x[:, 1] / 2 + 0.7 * rng.normal(size=rows))) / 8
    intervals = params["objective"] == "aft" if intervals is None else intervals
    kind = rng.choice(4, rows, p=[0.4, 0.2, 0.2, 0.2] if intervals else [0.7, 0.3, 0, 0])
    lower = np.choose(kind, [time, time, 0 * time, time])
    upper = np.choose(kind, [time, time + np.inf, time, time + rng.integers(1, 9, rows) / 8])
    weight = rng.integers(0, 5, rows).astype(float) if weighted else None
    settings = {"num_leaves": 4, "num_threads": 1, "verbose": -1} | params
    return Censored(x, lower, settings, weight, upper=upper)


def weights_of(problem):
    return np.ones(len(problem.y)) if problem.weight is None else problem.weight


def aft_losses(problem, scores):
    noise = NOISES[problem.params["aft_loss_distribution"]]
    scale = problem.params["aft_loss_distribution_scale"]
    with np.errstate(all="ignore"):
        low, high = ((np.log(bound) - scores) / scale for bound in (problem.y, problem.upper))
        below = noise.logcdf(high) + np.log(-np.expm1(noise.logcdf(low) - noise.logcdf(high)))
        above = noise.logsf(low) + np.log(-np.expm1(noise.logsf(high) - noise.logsf(low)))
        density = noise.logpdf(low) - np.log(scale * problem.y)
    return -np.where(problem.event, density, np.where(low > 0, above, below))


def log_risks(problem, scores):
    """Of each row's risk set."""
    at_risk = (problem.y >= problem.y[:, None]) * weights_of(problem)
    return special.logsumexp(np.where(at_risk > 0, scores, -np.inf), b=at_risk, axis=1)


def cox_loss(problem, scores):
    events = weights_of(problem) * problem.event
    return (events[events > 0] * (log_risks(problem, scores) - scores)[events > 0]).sum()


def expected_events(problem, scores, new_scores, times):
    """Breslow's cumulative hazard, for new scores and times that broadcast."""
    events = weights_of(problem) * problem.event
    counted = (problem.y <= np.asarray(times)[..., None]) & (events > 0)
    relative = np.where(counted, new_scores[..., None] - log_risks(problem, scores), -np.inf)
    return (events * np.exp(relative)).sum(axis=-1)


def concordance(problem, risks):
    ends, weight = problem.upper[:, None], weights_of(problem)
    pairs = ((ends < problem.y) | ((ends == problem.y) & ~problem.event)) * np.outer(weight, weight)
    return (pairs * (1 + np.sign(risks[:, None] - risks)) / 2).sum() / pairs.sum()
