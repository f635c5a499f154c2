"""LightGBM's Dask estimators: the local ones, with their data sets and `train` on a cluster."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Signature, getdoc, signature
from typing import Any, ClassVar, Self, override

import numpy as np
from dask.base import compute, is_dask_collection
from distributed import Client, Future
from sklearn.base import clone

from gpu_gbm.backend.records import HostArray
from gpu_gbm.dask.cluster import client_for
from gpu_gbm.dask.dataset import Dataset
from gpu_gbm.dask.engine import train
from gpu_gbm.dask.prediction import by_partition
from gpu_gbm.errors import InputError
from gpu_gbm.sklearn import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor, inputs
from gpu_gbm.sklearn.classes import (
    class_counts,
    class_factors,
    class_numbers,
    require_one_label,
    weighted_by_class,
)
from gpu_gbm.sklearn.fit_args import Sample
from gpu_gbm.sklearn.model import Columns, Names
from gpu_gbm.sklearn.ranker import RankingFields


def _on_partitions(name: str) -> Callable[..., Any]:
    """The local estimator's method of that name, which for a Dask collection gives a Dask array."""
    local = getattr(LGBMClassifier, name)

    @wraps(local, assigned=["__name__"])
    def method(self: "_OnDask", X: Any, *args: Any, **kwargs: Any) -> Any:
        own = getattr(self.to_local(), name)
        if not is_dask_collection(X):
            return own(X, *args, **kwargs)
        _, _, *names = signature(local).parameters
        return by_partition(
            own, self.n_features_, X, dict(zip(names, args, strict=False), **kwargs)
        )

    method.__doc__ = f"{getdoc(local)} A Dask collection gives a lazy Dask array."
    return method


def _with_local_arguments(init: Callable[..., None]) -> Callable[..., None]:
    """List them in the signature, where people and scikit-learn look for the defaults."""
    *local, keywords = signature(LGBMModel.__init__).parameters.values()
    client = signature(init).parameters["client"]
    vars(init)["__signature__"] = Signature([*local, client, keywords])
    init.__doc__ = f"{getdoc(LGBMModel.__init__)}\n{getdoc(init)}"
    return init


def _scoring() -> Callable[..., float]:
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or R squared of a regressor.

        The predictions and the labels come to the client for it.

        Parameters
        ----------
        X : Dask array or Dask data frame
            The rows.
        y : Dask collection or array
            The true labels.
        sample_weight : array of shape (rows,)
            Each row's weight.
        """
        each = (compute(v, scheduler=self.client)[0] for v in (y, self.predict(X), sample_weight))
        return inputs.host_score(self._scorer(), *each)

    return score


class _OnDask(LGBMModel):
    _local: ClassVar[type[LGBMModel]]
    _train = staticmethod(train)  # type: ignore[assignment]
    predict = _on_partitions("predict")

    @_with_local_arguments
    def __init__(self, *, client: Client | None = None, **kwargs: Any) -> None:
        """
        client : distributed.Client, optional
            The cluster to use. The default is the current client, or else a new cluster on this
            machine with a worker for each GPU.
        """
        self.client = client
        super().__init__(**kwargs)

    @property
    def client_(self) -> Client:
        """The client that `fit` uses."""
        return client_for(self.client)

    def to_local(self) -> Any:
        """Return the same model as an estimator that needs no Dask."""
        local: Any = self._local()
        vars(local).update(vars(self))
        del local.client
        return local

    @override
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def __sklearn_clone__(self) -> Self:
        """A client cannot be copied, so the clone shares it."""
        return type(self)(client=self.client, **clone(self.to_local()).get_params(deep=False))

    @override
    def _dataset(
        self,
        sample: Sample,
        reference: Any,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
    ) -> Any:
        group = sample.group
        ranking = group if isinstance(group, RankingFields) else RankingFields(group)
        dataset = Dataset(
            sample.X,
            sample.y,
            weight=sample.sample_weight,
            init_score=sample.init_score,
            feature_name=feature_name,
            categorical_feature=categorical_feature,
            client=self.client,
            **vars(ranking),
        )
        if dataset._targets > 1:  # they are numbers as they are
            require_one_label(sample.class_weight is None)
            self._labels(np.empty((0, dataset._targets)), training=reference is None)
            return dataset
        client = dataset.client
        parts = dataset.parts
        labels = client.map(inputs.targets, parts["label"])
        if sample.class_weight is not None:
            classes, counts = _classes(client, labels)
            factors = class_factors(sample.class_weight, classes.tolist(), counts)
            by_class = dict(zip(classes.tolist(), factors.tolist(), strict=True))
            weights = parts.get("weight", [None] * len(labels))
            parts["weight"] = client.map(
                partial(weighted_by_class, class_weight=by_class), weights, labels
            )
        parts["label"] = self._labels_on(client, labels, training=reference is None)
        return dataset

    def _labels_on(self, client: Client, labels: list[Future], training: bool) -> list[Future]:
        """`_labels`, for the parts of a data set."""
        return labels

    @override
    def _without_calibration_rows(self, whole: Any, params: dict[str, Any]) -> tuple[Any, None]:
        if self.calibration_fraction is not None:
            raise InputError(
                "The Dask estimators do not take calibration_fraction. After fit, pass held-out "
                "rows in local memory to booster_.calibrate."
            )
        return whole, None


class DaskLGBMClassifier(_OnDask, LGBMClassifier):
    """`LGBMClassifier` for Dask arrays and data frames."""

    _local = LGBMClassifier
    score = _scoring()
    predict_proba = _on_partitions("predict_proba")
    decision_function = _on_partitions("decision_function")

    @override
    def _labels_on(self, client: Client, labels: list[Future], training: bool) -> list[Future]:
        if training:
            self._labels(_classes(client, labels)[0], training)
        return list(client.map(partial(class_numbers, classes=self.classes_), labels))


class DaskLGBMRegressor(_OnDask, LGBMRegressor):
    """`LGBMRegressor` for Dask arrays and data frames."""

    _local = LGBMRegressor
    score = _scoring()


class DaskLGBMRanker(_OnDask, LGBMRanker):
    """`LGBMRanker` for Dask arrays and data frames."""

    _local = LGBMRanker


def _classes(client: Client, labels: list[Future]) -> tuple[HostArray, HostArray]:
    """The distinct labels of all the parts, and the number of rows that have each."""
    found, counts = map(
        np.concatenate, zip(*client.gather(client.map(class_counts, labels)), strict=True)
    )
    classes, _ = class_counts(found)
    return classes, np.bincount(classes.searchsorted(found), counts).astype(np.int64)
