"""Class labels of any type, their numbers and their weights, on the device that holds them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.inputs.matrix import as_numbers
from gpu_gbm.data.vectors import refuse_first
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import Label, as_label
from gpu_gbm.sklearn.inputs import beside, on_host

type ClassWeight = Mapping[Any, float] | str | None

_NUMERIC = "biuf"


def find_classes(y: Array) -> HostArray:
    """The distinct labels, sorted."""
    classes = _distinct(y)
    if classes.dtype.kind == "f":
        if not np.isfinite(classes).all():
            row = int(np.argmin(np.isfinite(values := on_host(y))))
            raise InputError(f"The label of row {row} is {values[row]}; it must be a class.")
        if (classes % 1).any():
            raise InputError("Unknown label type: continuous. A classifier needs discrete classes.")
    return classes


class EarlierClasses(NamedTuple):
    """What is known of the classes of a model to continue."""

    number: int
    labels: tuple[Label, ...]  # as the model stores them; it may have none
    exact: HostArray | None  # `classes_`, if the model came in a classifier


def continued_classes(found: HostArray, earlier: EarlierClasses | None) -> HostArray:
    """The earlier trees know classes by their numbers, so those stay even if a class is absent."""
    if earlier is None:
        return found
    if earlier.exact is not None:
        _require_known(found.tolist(), earlier.exact.tolist())
        return earlier.exact
    labels = list(map(as_label, found))
    is_numbered = set(labels) <= set(range(earlier.number))
    if earlier.labels and not (is_numbered and isinstance(earlier.labels[0], str)):
        _require_known(labels, earlier.labels)
        return _in_type_of(found, earlier.labels)
    if is_numbered:
        return _in_type_of(found, range(earlier.number))
    if len(found) != earlier.number:
        raise InputError(
            f"The model to continue has {earlier.number} classes and does not name them, but y has "
            f"{len(found)}. Give y as their numbers, from 0 to {earlier.number - 1}."
        )
    return found


def _require_known(labels: Iterable[Any], known: Iterable[Any]) -> None:
    if new := set(labels) - set(known):
        raise InputError(f"The model to continue has no class {min(new)!r}.")


def _in_type_of(found: HostArray, labels: Iterable[Label]) -> HostArray:
    """`labels` as an array of the type that y has, if that can hold them."""
    own = dict(zip(map(as_label, found), found, strict=True))
    labels = list(labels)
    if found.dtype == object:
        return np.array([own.get(label, label) for label in labels], object)
    with suppress(OverflowError, ValueError):
        typed = np.array(labels, found.dtype)
        if list(map(as_label, typed)) == labels:
            return typed
    return np.array([own.get(label, label) for label in labels])


def class_numbers(y: Array, classes: HostArray) -> Array:
    """Each label's position in `classes`."""
    present = _distinct(y)
    known = {label: number for number, label in enumerate(classes.tolist())}
    if unseen := [label for label in present.tolist() if label not in known]:
        raise InputError(f"A validation set has the label {unseen[0]!r}, which training lacks.")
    numbers = np.array([known[label] for label in present.tolist()], np.int32)
    with beside(y) as xp:
        return xp.asarray(numbers)[xp.searchsorted(xp.asarray(present), y)]


def class_labels(numbers: Array, classes: HostArray) -> Array:
    """The inverse of `class_numbers`. Labels that are not numbers can only be on the host."""
    if classes.dtype.kind not in _NUMERIC:
        return classes[on_host(numbers)]
    with beside(numbers) as xp:
        return xp.asarray(classes)[numbers]


def weighted_by_class(weight: Any, y: Array, class_weight: ClassWeight) -> Any:
    """The rows' weights, if they have any, times those of their classes."""
    if isinstance(weight, Real):  # scikit-learn's short form
        weight = np.full(len(y), weight)
    elif isinstance(weight, list) and not weight:
        weight = None
    if class_weight is None:
        return weight
    require_one_label(y.ndim == 1)
    classes, numbers, counts = _tally(y)
    factors = class_factors(class_weight, classes.tolist(), counts)
    with beside(y) as xp:
        by_class = xp.asarray(factors)[numbers]
    if weight is None:
        return by_class
    own, _ = as_numbers(weight, "weight")
    if own.shape != y.shape:
        raise InputError(f"The weight has shape {own.shape}, but there are {len(y)} labels.")
    with beside(by_class, own) as xp:
        return xp.asarray(own) * xp.asarray(by_class)


def refuse_signs(y: Array) -> None:
    """Of several labels. The objective checks the rest, but takes -1, which is never predicted."""
    with beside(y):
        if (y < 0).any():
            refuse_first(on_host(y < 0), on_host(y), "label", "0 or 1")


def require_one_label(holds: bool) -> None:
    if not holds:
        raise InputError(
            "class_weight takes one label per row. With several, set is_unbalance=True to weigh "
            "each one's rarer side up."
        )


def class_counts(y: Array) -> tuple[HostArray, HostArray]:
    """The distinct labels, sorted, and the number of rows that have each."""
    classes, _, counts = _tally(y)
    return classes, counts


def class_factors(class_weight: ClassWeight, labels: list[Any], counts: HostArray) -> HostArray:
    if class_weight == "balanced":
        return np.asarray(counts.sum() / (len(counts) * counts))
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}.")
    # A fold may lack a class. But a spare key beside a class without one is a misspelling.
    spare = class_weight.keys() - labels
    unweighted = set(labels) - class_weight.keys()
    if spare and unweighted:
        raise InputError(f"class_weight has {spare.pop()!r}, but the classes are {labels}.")
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)


def _tally(y: Array) -> tuple[HostArray, Array, HostArray]:
    classes = _distinct(y)
    with beside(y) as xp:
        numbers = xp.searchsorted(xp.asarray(classes), y)
        return classes, numbers, on_host(xp.bincount(numbers))


def _distinct(y: Array) -> HostArray:
    if y.dtype != object:
        with beside(y) as xp:
            return on_host(xp.unique(y))
    try:
        labels = sorted(set(y.tolist()))  # sorting all the rows' objects would be far slower
    except TypeError as error:
        raise InputError(f"The labels must be of one type, with none missing: {error}") from error
    return np.array(labels, object if labels and isinstance(labels[0], str) else None)
