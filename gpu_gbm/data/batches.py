"""The forms in which users give a table a batch of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpu_gbm.data.fields import NAMES
from gpu_gbm.errors import InputError

_KEYS = ("data", *NAMES)

SEQUENCE_ROWS = 4096


class Sequence(ABC):
    """The base of a table that is read by slices of rows, such as one in an HDF5 file.

    A subclass defines `__len__`, and a `__getitem__` that takes a slice of rows and returns an
    array.

    Attributes
    ----------
    batch_size : int or None
        The number of rows in a slice; 4096 unless the subclass sets it.
    """

    batch_size: int | None = SEQUENCE_ROWS

    @abstractmethod
    def __getitem__(self, idx: Any) -> Any:
        """A slice of rows, as an array."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""


@dataclass(frozen=True, eq=False)
class Batches:
    """A table too large for memory, for `Dataset` and `Booster.predict`.

    Parameters
    ----------
    source : iterable, or function that returns one
        It yields `X`, `(X, y)`, `(X, y, weight)`, or a dict with `data` and any of `label`,
        `weight`, `group`, `init_score`, `position` and `qid`. A Dataset reads it several times, and
        each time it must yield the same batches.
    """

    source: Iterable[Any] | Callable[[], Iterable[Any]]

    def __post_init__(self) -> None:
        if _is_table(self.source) or not (callable(self.source) or _is_iterable(self.source)):
            raise InputError(
                "Batches takes an iterable of batches, or a function that returns one, not "
                f"{type(self.source).__name__}."
            )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each batch as a dict."""
        items: Any = self.source if _is_iterable(self.source) else self.source()  # type: ignore[operator]
        if _is_table(items) or not _is_iterable(items):
            raise InputError(
                f"The function must return or yield batches, but gave one {type(items).__name__}."
            )
        for item in items:
            if isinstance(item, Sequence):
                size = item.batch_size or SEQUENCE_ROWS
                for first in range(0, len(item), size):
                    yield {"data": item[first : min(first + size, len(item))]}
            else:
                yield _as_dict(item)


def as_batches(data: Any) -> Batches | None:
    """None for a table in one piece."""
    if isinstance(data, Batches):
        return data
    if isinstance(data, list | tuple):
        is_in_parts = data and (_is_table(data[0]) or isinstance(data[0], Sequence))
        return Batches(data) if is_in_parts else None
    return Batches([data]) if isinstance(data, Sequence) else None


def _is_table(data: Any) -> bool:
    return len(getattr(data, "shape", ())) == 2


def _is_iterable(source: Any) -> bool:
    return isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)


def _as_dict(item: Any) -> dict[str, Any]:
    if _is_table(item):
        return {"data": item}
    if isinstance(item, Mapping):
        if "data" not in item or not set(item) <= set(_KEYS):
            raise InputError(
                f"A batch that is a dict must have 'data', and may have {', '.join(NAMES)}. "
                f"This one has {list(item)}."
            )
        return {name: value for name, value in item.items() if value is not None}
    if isinstance(item, list | tuple) and 1 <= len(item) <= 3 and _is_table(item[0]):
        return _as_dict(dict(zip(_KEYS, item, strict=False)))
    raise InputError(
        "A batch must be X, (X, y), (X, y, weight) or a dict, where X is an array of rows and "
        f"columns, a sparse matrix or a data frame. This {type(item).__name__} is none of those."
    )
