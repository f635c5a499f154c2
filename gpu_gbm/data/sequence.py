"""Tables that come in blocks of rows: lists of arrays, and LightGBM's Sequence."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any


class Sequence(ABC):
    """A table that is read by slices of rows, such as one in an HDF5 file."""

    batch_size = 4096

    @abstractmethod
    def __getitem__(self, idx: Any) -> Any:
        """A slice of rows, as an array."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""


def is_in_blocks(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else None
    return (
        isinstance(data, Sequence) or isinstance(first, Sequence) or getattr(first, "ndim", 0) == 2
    )


def blocks_of(data: Any) -> Iterator[Any]:
    for part in [data] if isinstance(data, Sequence) else data:
        if isinstance(part, Sequence):
            for first in range(0, len(part), part.batch_size):
                yield part[first : min(first + part.batch_size, len(part))]
        else:
            yield part
