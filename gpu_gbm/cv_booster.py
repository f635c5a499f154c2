"""The models of a cross-validation, handled as one."""

import json
import os
from collections.abc import Callable
from typing import Any, Self, override

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.data.folds import Fold
from gpu_gbm.data.inputs.matrix import as_numbers, on_host
from gpu_gbm.dialect import Substitutable
from gpu_gbm.errors import InputError
from gpu_gbm.model import reader, writer


class CVBooster(Substitutable):
    """The models of a cross-validation, one for each fold.

    Any method of `Booster` runs on all of them and returns a list. The folds' memory is held until
    `free_dataset()`.

    Parameters
    ----------
    model_file : str or path, optional
        A file from `save_model`, or from LightGBM's CVBooster.

    Attributes
    ----------
    boosters : list of Booster
        The models.
    folds : list of (array, array)
        Each model's training rows and held-out rows. Copies and files leave them out.
    best_iteration : int
        Set by early stopping: how many of the iterations of `cv` were worth running.
    """

    train_data_name = "train"

    def __init__(self, model_file: str | os.PathLike[str] | None = None) -> None:
        self.boosters: list[Booster] = []
        self.folds: list[Fold] = []
        self.best_iteration = -1
        self.num_data = 0  # rows in the Dataset that was divided
        if model_file is not None:
            self.model_from_string(reader.read_text(model_file))

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_") or not callable(method := getattr(Booster, name, None)):
            raise AttributeError(f"CVBooster has no attribute {name!r}. See its `boosters`.")
        return lambda *args, **kwargs: [method(one, *args, **kwargs) for one in self.boosters]

    @override
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"folds": []}

    def predict_out_of_fold(self, raw_score: bool = False) -> HostArray:
        """Predict each row with the model that did not see it, up to the best iteration.

        Call it before `free_dataset()`.

        Parameters
        ----------
        raw_score : bool
            Return the scores before the objective's link function, such as log odds.

        Returns
        -------
        array of shape (rows,) or (rows, classes)
            A row that several folds hold out gets their mean, and one that none does gets NaN.
        """
        if not self.folds:
            raise InputError("Out-of-fold predictions need the CVBooster that cv returned.")
        classes = self.boosters[0].num_model_per_iteration()
        sums = np.zeros((self.num_data, classes))
        counts = np.zeros((self.num_data, 1))
        for booster, (_, rows) in zip(self.boosters, self.folds, strict=True):
            held_out = booster.valid_sets[0]
            if held_out.num_data() != len(rows):
                raise InputError("fpreproc changed the held-out rows, so they cannot be placed.")
            matrix = held_out._raw_matrix("Predicting out of fold")
            predictions = booster.predict(matrix, raw_score=raw_score)
            sums[rows] += on_host(*as_numbers(predictions, "predictions")).reshape(-1, classes)
            counts[rows] += 1
        means = sums / np.where(counts > 0, counts, np.nan)
        return means if classes > 1 else means[:, 0]

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """Return JSON, in LightGBM's form, that holds each fold's model file.

        Parameters
        ----------
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        importance_type : {"split", "gain"}
            The kind of feature importance to list with the model.
        """
        arguments = num_iteration, start_iteration, importance_type
        files = [booster.model_to_string(*arguments) for booster in self.boosters]
        return json.dumps({"boosters": files, "best_iteration": self.best_iteration})

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write the JSON of `model_to_string` to a file.

        Parameters
        ----------
        filename : str or path
            The file to write. An existing file is replaced in one step.
        num_iteration : int, optional
            How many iterations to use; 0 or less means all. The default is to stop at the best
            iteration if `start_iteration` is 0, and otherwise to use all.
        start_iteration : int
            The first iteration to use, counted from 0.
        importance_type : {"split", "gain"}
            The kind of feature importance to list with the model.
        """
        writer.save(self.model_to_string(num_iteration, start_iteration, importance_type), filename)
        return self

    def model_from_string(self, model_str: str) -> Self:
        """Replace the models.

        Parameters
        ----------
        model_str : str
            JSON from `model_to_string`.
        """
        try:
            saved = json.loads(model_str)
            files = list(map(str, saved["boosters"]))
            best_iteration = int(saved["best_iteration"])
        except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
            raise InputError("Cannot read the models: this is not a CVBooster's file.") from error
        self.boosters = [Booster(model_str=file) for file in files]
        self.folds = []
        self.best_iteration = best_iteration
        return self
