"""The estimator for the order of the rows within each query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, override

from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError
from gpu_gbm.sklearn.fit_args import Sample, validation_samples
from gpu_gbm.sklearn.model import Callbacks, Columns, GBMModel, Metrics, Names


@dataclass(frozen=True)
class RankingFields:
    """What only a ranker's data sets have. It travels through `fit` in the place of `group`."""

    group: Any = None
    qid: Any = None
    position: Any = None


class GBMRanker(GBMModel):
    """Gradient-boosted trees that order the rows within each query.

    It is also called `LGBMRanker`.

    Attributes
    ----------
    evals_result_ : dict
        Each validation set's metrics, by iteration.
    objective_ : str or callable
        The objective that was used.
    n_features_in_ : int
        The number of features.
    """

    @override
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_names: Names = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Metrics = None,
        eval_at: Sequence[int] = (1, 2, 3, 4, 5),
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
        callbacks: Callbacks = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        qid: Any = None,
        eval_qid: Any = None,
        position: Any = None,
    ) -> Self:
        """Train the ranker, and return it.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : array of shape (rows,)
            Each row's relevance, as a whole number from 0 up.
        sample_weight : array of shape (rows,)
            Each row's weight.
        init_score : array of shape (rows,) or (rows, classes)
            Raw scores to boost from. Predictions do not include them.
        group : array of shape (queries,)
            The number of rows in each query, in the order of the rows. Give it or `qid`.
        eval_set : list of (X, y)
            Validation sets.
        eval_names : list of str
            A name for each validation set.
        eval_sample_weight : list of array
            The weights of each validation set.
        eval_init_score : list of array
            The initial scores of each validation set.
        eval_group : list of array
            The query sizes of each validation set.
        eval_metric : str, callable or list of those
            Metrics to compute ahead of the parameter `metric`. A function takes `(y_true, y_pred)`
            and returns `(name, value, is_higher_better)`.
        eval_at : list of int
            The cutoffs of `ndcg`, `map` and `mrr`.
        feature_name : list of str or "auto"
            The features' names. "auto" takes those of a data frame or a file.
        categorical_feature : list of int or str, or "auto"
            The columns to split as categories, by number or by name. A frame's unordered
            categoricals and columns of words need not be listed.
        callbacks : list of callable
            Functions to call in each iteration, such as those from `early_stopping` and
            `log_evaluation`.
        init_model : path, Booster or fitted estimator
            A model to add trees to, from gpu_gbm or from LightGBM.
        eval_X : array or tuple of array
            The features of one or several validation sets, in place of `eval_set`.
        eval_y : array or tuple of array
            The labels for `eval_X`.
        qid : array of shape (rows,)
            In place of `group`: each row's query, as a number or a text, in any order of the rows.
        eval_qid : list of array
            In place of `eval_group`: the query ids of each validation set.
        position : array of shape (rows,)
            Where each row was shown to whoever labelled it, so that this bias is learned apart.
        """
        arguments = dict(locals())
        if group is None and qid is None:
            raise InputError(
                "A ranker needs group, the number of rows in each query, or qid, each row's query."
            )
        if eval_group is None and eval_qid is None and (eval_set or eval_X is not None):
            raise InputError(
                "A ranker needs eval_group or eval_qid, with the queries of each validation set."
            )
        queries = {"group": eval_group, "qid": arguments.pop("eval_qid")}
        others = validation_samples(eval_set, eval_X, eval_y, **queries)
        arguments["group"] = RankingFields(group, arguments.pop("qid"), arguments.pop("position"))
        arguments["eval_group"] = [RankingFields(other.group, other.qid) for other in others]
        self._eval_at = arguments.pop("eval_at")
        GBMModel.fit(**arguments)
        return self

    @override
    def _dataset(
        self,
        sample: Sample,
        reference: Dataset | None,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
    ) -> Dataset:
        own: RankingFields = sample.group
        sample = replace(sample, group=own.group)
        dataset = super()._dataset(sample, reference, feature_name, categorical_feature)
        return dataset.set_qid(own.qid).set_position(own.position)

    @override
    def _complete(self, params: dict[str, Any]) -> None:
        params.setdefault("objective", "lambdarank")
        params.setdefault("eval_at", self._eval_at)

    @override
    def _default_metric(self) -> str:
        return "ndcg"
