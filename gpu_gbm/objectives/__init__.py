"""Objectives: each is a loss with its parameters, and holds no data."""

from dataclasses import fields
from functools import lru_cache

from gpu_gbm.errors import InputError
from gpu_gbm.objectives import classification, ranking, regression, survival
from gpu_gbm.objectives.base import Custom, Objective
from gpu_gbm.objectives.per_output import SeveralQuantiles, SeveralTargets
from gpu_gbm.params import Params

__all__ = ["Objective", "from_header", "from_params"]

_KINDS: list[type[Objective]] = [
    regression.L2,
    regression.L1,
    regression.Huber,
    regression.Fair,
    regression.Quantile,
    regression.Mape,
    regression.Poisson,
    regression.Gamma,
    regression.Tweedie,
    classification.Binary,
    classification.Softmax,
    classification.OneVersusAll,
    classification.CrossEntropy,
    classification.CrossEntropyLambda,
    ranking.LambdaRank,
    ranking.XeNdcg,
    survival.Aft,
    survival.Cox,
    Custom,
]
_BY_NAME = {kind.name: kind for kind in _KINDS}


def from_params(params: Params) -> Objective:
    if parts := tuple(map(from_params, params.per_output())):
        alphas = params.quantiles
        return SeveralQuantiles(parts, alphas) if alphas else SeveralTargets(parts)
    kind = _BY_NAME[params.objective]
    return _shared(kind.name, **{own.name: getattr(params, own.name) for own in fields(kind)})


@lru_cache(maxsize=64, typed=True)
def _shared(name: str, /, **settings: object) -> Objective:
    """One object for all fits, since `fuse` traces the methods of each new one again."""
    return _BY_NAME[name](**settings)


def from_header(header: str) -> Objective:
    name, *settings = ("reg_sqrt:1" if word == "sqrt" else word for word in header.split(" "))
    if name not in _BY_NAME or not all(":" in setting for setting in settings):
        raise InputError(f"The model's objective, {header!r}, is not supported.")
    given: dict[str, str] = dict(setting.split(":", 1) for setting in settings)
    return from_params(Params.parse({"objective": name} | given))
