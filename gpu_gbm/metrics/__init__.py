"""Measures of a model's quality, computed where the scores are."""

from gpu_gbm.metrics import auc, classification, concordance, ranking, regression, survival
from gpu_gbm.metrics.base import Metric
from gpu_gbm.metrics.per_output import MeanOverOutputs
from gpu_gbm.params import Params

__all__ = ["Metric", "from_params"]

_KINDS: list[type[Metric]] = [
    regression.L1,
    regression.L2,
    regression.Rmse,
    regression.R2,
    regression.Mape,
    regression.Quantile,
    regression.Huber,
    regression.Fair,
    regression.Poisson,
    regression.Tweedie,
    regression.Gamma,
    regression.GammaDeviance,
    classification.BinaryLogLoss,
    classification.BinaryError,
    classification.CrossEntropy,
    classification.CrossEntropyLambda,
    classification.KullbackLeibler,
    classification.MultiLogLoss,
    classification.MultiError,
    auc.Auc,
    auc.AveragePrecision,
    auc.AucMu,
    ranking.Ndcg,
    ranking.MeanAveragePrecision,
    survival.AftLogLikelihood,
    survival.CoxLogLikelihood,
    concordance.Concordance,
    ranking.MeanReciprocalRank,
]
_BY_NAME = {kind.name: kind for kind in _KINDS}


def from_params(params: Params) -> list[Metric]:
    """Measure them in this order: ndcg@k and map@k share their work among the values of k."""
    if by_output := list(map(from_params, params.per_output())):
        return list(map(MeanOverOutputs, zip(*by_output, strict=True)))
    return [metric for name in params.metric for metric in _BY_NAME[name].variants(params)]
