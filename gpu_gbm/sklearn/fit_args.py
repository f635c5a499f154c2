"""Gathers the many arguments of `fit` into one record per data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_gbm.data.dataset import Dataset
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.sklearn.classes import ClassWeight


@dataclass(frozen=True)
class Sample:
    """A data set as the user gave it."""

    X: Any
    y: Any
    sample_weight: Any = None
    init_score: Any = None
    group: Any = None
    class_weight: ClassWeight = None
    qid: Any = None


def validation_samples(eval_set: Any, eval_X: Any, eval_y: Any, **companions: Any) -> list[Sample]:
    """`companions` has, for some fields of Sample, a list or dict with a value for each set."""
    pairs = _pairs(eval_set, eval_X, eval_y)
    spread = {field: _spread(field, given, len(pairs)) for field, given in companions.items()}
    return [
        Sample(X, y, **{field: values.get(index) for field, values in spread.items()})
        for index, (X, y) in enumerate(pairs)
    ]


def hold_out(
    whole: Dataset, fraction: float, seed: int, stratify: bool, what: str = "validation_fraction"
) -> tuple[Dataset, Dataset]:
    """Split into a training set and a validation set, which has `fraction` of the rows.

    Queries stay whole. With `stratify` each label gives its share, but never its last row.
    """
    if not (isinstance(fraction, float | np.floating) and 0 < fraction < 1):
        raise InputError(f"{what} must be between 0 and 1, not {fraction!r}.")
    queries = whole._query_numbers()
    units = whole.num_data() if queries is None else int(queries.max()) + 1
    strata = np.asarray(whole.get_label(), np.intp) if stratify else np.zeros(units, np.intp)
    held = np.zeros(units, bool)
    random = np.random.default_rng(abs(seed))
    for stratum in range(strata.max() + 1):
        members = np.flatnonzero(strata == stratum)
        count = min(max(1, round(fraction * len(members))), len(members) - 1)
        held[random.choice(members, count, replace=False, shuffle=False)] = True
    if not held.any():
        raise InputError(f"{what} needs two queries, or two rows of one class.")
    rows = held if queries is None else held[queries]
    return whole.subset(np.flatnonzero(~rows)), whole.subset(np.flatnonzero(rows))


def _pairs(eval_set: Any, eval_X: Any, eval_y: Any) -> list[tuple[Any, Any]]:
    if (eval_X is None) != (eval_y is None):
        raise InputError("eval_X and eval_y go together, but only one was given.")
    if eval_X is None:
        pairs = [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputTypeError("eval_set must be a list of (X, y) pairs.")
        return pairs
    if eval_set is not None:
        raise InputError("Give either eval_set, or eval_X and eval_y.")
    Xs, ys = (given if isinstance(given, tuple) else (given,) for given in (eval_X, eval_y))
    if len(Xs) != len(ys):
        raise InputError(f"eval_X has {len(Xs)} sets, but eval_y has {len(ys)}.")
    return list(zip(Xs, ys, strict=True))


def _spread(field: str, given: Any, sets: int) -> Mapping[int, Any]:
    if given is None:
        return {}
    by_index = dict(enumerate(given)) if isinstance(given, list | tuple) else given
    if not isinstance(by_index, Mapping) or not by_index.keys() <= set(range(sets)):
        raise InputError(
            f"eval_{field} must be a list with an entry for each validation set, of which there "
            f"are {sets}."
        )
    return by_index
