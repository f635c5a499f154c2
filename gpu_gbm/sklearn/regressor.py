"""The estimator for numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, override

from sklearn.base import RegressorMixin

from gpu_gbm.sklearn.inputs import host_score
from gpu_gbm.sklearn.model import Callbacks, Columns, GBMModel, Metrics, Names
from gpu_gbm.sklearn.scoring import regression_score


class GBMRegressor(RegressorMixin, GBMModel):  # type: ignore[misc]
    """Gradient-boosted trees for regression.

    It is also called `LGBMRegressor`.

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
        eval_set: Any = None,
        eval_names: Names = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Metrics = None,
        feature_name: Names = "auto",
        categorical_feature: Columns = "auto",
        callbacks: Callbacks = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Train the regressor, and return it.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : array of shape (rows,) or (rows, targets)
            The values to predict. Among several targets, NaN marks a missing label.
        sample_weight : array of shape (rows,)
            Each row's weight.
        init_score : array of shape (rows,) or (rows, classes)
            Raw scores to boost from. Predictions do not include them.
        eval_set : list of (X, y)
            Validation sets.
        eval_names : list of str
            A name for each validation set.
        eval_sample_weight : list of array
            The weights of each validation set.
        eval_init_score : list of array
            The initial scores of each validation set.
        eval_metric : str, callable or list of those
            Metrics to compute ahead of the parameter `metric`. A function takes `(y_true, y_pred)`
            and returns `(name, value, is_higher_better)`.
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
        """
        GBMModel.fit(**locals())
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared on some rows, which may be on a GPU.

        For several targets it is their mean. For several quantiles it is the mean share of the
        pinball loss that each explains, as in scikit-learn's `d2_pinball_score`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, of shape (rows, features).
        y : array of shape (rows,) or (rows, targets)
            The true values.
        sample_weight : array of shape (rows,)
            Each row's weight.
        """
        return host_score(self._scorer(), y, self.predict(X), sample_weight)

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _scorer(self) -> Callable[..., float]:
        return partial(regression_score, alphas=self.booster_.quantiles)
