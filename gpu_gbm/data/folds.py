"""Divides a Dataset's rows into the folds of cross-validation.

They come from scikit-learn's splitters, so for the same seed they are LightGBM's.
"""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError


class Fold(NamedTuple):
    """Row numbers, ascending."""

    training: HostArray
    held_out: HostArray


def drawn_folds(
    dataset: Dataset, count: int, stratified: bool, shuffle: bool, seed: int
) -> list[Fold]:
    """Folds of equal size, which keep groups whole, or else the shares of the classes."""
    rows = dataset.num_data()
    queries = dataset._query_numbers()
    label = dataset.get_label()
    units, unit = (rows, "rows") if queries is None else (int(queries.max()) + 1, "groups")
    if not (isinstance(count, Integral) and 2 <= count <= units):
        raise InputError(f"nfold must be from 2 to the number of {unit}, {units}, not {count!r}.")
    from sklearn import model_selection  # slow to import

    order = {"shuffle": shuffle, "random_state": seed if shuffle else None}
    if queries is not None:
        splitter = model_selection.GroupKFold(count)
    elif stratified and label is not None and label.ndim == 1 and _has_classes(label, count):
        splitter = model_selection.StratifiedKFold(count, **order)
    else:
        splitter = model_selection.KFold(count, **order)
    with warnings.catch_warnings():  # whole-number amounts are stratified too, and many are rare
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        return given_folds(dataset, splitter)


def given_folds(dataset: Dataset, folds: Any) -> list[Fold]:
    """From pairs of row numbers, or from a splitter like scikit-learn's."""
    rows = dataset.num_data()
    groups = dataset._query_numbers()
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise InputError(
            f"folds must be pairs of row numbers, or have a method split, but is {folds!r}."
        )
    if hasattr(folds, "split"):
        folds = folds.split(X=np.empty((rows, 0)), y=dataset.get_label(), groups=groups)
    checked = [_checked(number, pair, rows) for number, pair in enumerate(folds)]
    if not checked:
        raise InputError("folds is empty. A generator of folds can be used only once.")
    return checked


def _checked(number: int, pair: Any, rows: int) -> Fold:
    sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
    if len(sides) != 2 or not all(_are_rows(side, rows) for side in sides):
        raise InputError(
            f"Fold {number} must be two lists of row numbers from 0 to {rows - 1}, neither empty."
        )
    return Fold(*map(np.sort, sides))


def _are_rows(numbers: HostArray, rows: int) -> bool:
    listed = numbers.ndim == 1 and numbers.size > 0 and numbers.dtype.kind in "iu"
    return listed and 0 <= numbers.min() <= numbers.max() < rows


def _has_classes(label: HostArray, count: int) -> bool:
    """Whether the labels are whole numbers, and one of them is enough to go round."""
    whole = np.array_equal(label, np.floor(label))
    return bool(whole and np.unique_counts(label).counts.max() >= count)
