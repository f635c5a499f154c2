"""Where a worker's rows lie in a table that several workers train on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_gbm import limits
from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.collective import SINGLE_WORKER, Communicator
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.ragged import spans
from gpu_gbm.errors import InputError


@dataclass(frozen=True, eq=False)
class Shard:
    """A row's *place* counts this worker's rows, and its *number* those of the whole table."""

    comm: Communicator = SINGLE_WORKER
    ranges: HostArray | None = None  # int64 [part, (first, end)]; None if it has all rows

    @classmethod
    def of(cls, comm: Communicator, row_ranges: Any, rows: int) -> Self:
        if row_ranges is None:
            return cls(comm)
        ranges = np.array(row_ranges, np.int64).reshape(-1, 2)
        sizes = ranges[:, 1] - ranges[:, 0]
        if np.any(sizes < 0) or sizes.sum() not in (0, rows):
            raise InputError(f"The row_ranges must hold the Dataset's {rows} rows, or none.")
        return cls(comm, ranges[sizes > 0])

    @property
    def row_comm(self) -> Communicator:
        """The workers whose rows together make the table."""
        return SINGLE_WORKER if self.ranges is None else self.comm

    @property
    def is_empty(self) -> bool:
        return self.ranges is not None and not len(self.ranges)

    def numbers(self, places: Any) -> Any:
        if self.ranges is None or self.is_empty:
            return places
        starts = self.starts()
        part = np.searchsorted(starts, places, "right") - 1
        return self.ranges[part, 0] + places - starts[part]

    def places(self, numbers: HostArray) -> HostArray:
        """Of those among the ascending `numbers` that this worker has."""
        if self.ranges is None:
            return numbers
        shifts = self.starts()[:-1] - self.ranges[:, 0]
        firsts, ends = numbers.searchsorted(self.ranges).T
        places: HostArray = numbers[spans(np, firsts, ends - firsts)] + shifts.repeat(ends - firsts)
        return places

    def starts(self) -> HostArray:
        """The place at which each part starts, and then the number of rows."""
        assert self.ranges is not None
        starts: HostArray = starts_of(np, self.ranges[:, 1] - self.ranges[:, 0])
        return starts

    def joined(self, values: HostArray | None) -> Any:
        """All the workers' `values`, in the order of the table's rows; None if none has any."""
        assert self.ranges is not None
        parts = [] if values is None else np.split(values, self.starts()[1:-1])
        by_worker = self.comm.allgather(dict(zip(self.ranges[:, 0].tolist(), parts, strict=False)))
        by_row = {first: part for own in by_worker for first, part in own.items()}
        return np.concatenate([by_row[first] for first in sorted(by_row)]) if by_row else None

    def renumbered(self, counts: HostArray) -> tuple["Shard", int]:
        """In a table that has only so many rows of each part: this shard, and the table's size."""
        firsts, total = self.counted_before(counts)
        return Shard(self.comm, np.column_stack([firsts, firsts + counts])), total

    def counted_before(self, counts: HostArray) -> tuple[HostArray, int]:
        """For each part, the sum of the `counts` of all workers' earlier parts; and their total."""
        assert self.ranges is not None
        firsts, all_counts = np.hstack(self.comm.allgather(np.stack([self.ranges[:, 0], counts])))
        order = firsts.argsort()
        starts = starts_of(np, all_counts[order])
        return starts[firsts[order].searchsorted(self.ranges[:, 0])], int(starts[-1])

    def check_for_training(self) -> None:
        """Raise on every worker, unless each has rows and together they have each row once."""
        if self.ranges is None:
            return
        by_worker = self.comm.allgather(self.ranges)
        if not all(map(len, by_worker)):
            raise InputError("Every worker needs at least one training row.")
        firsts, ends = np.sort(np.concatenate(by_worker), axis=0).T
        if firsts[0] or np.any(firsts[1:] != ends[:-1]):
            raise InputError("The workers' row_ranges must cover the table's rows, each once.")
        limits.ROWS.check(int(ends[-1]))


WHOLE = Shard()


def ranges_of(rows: HostArray) -> HostArray:
    """The runs of consecutive numbers among the ascending `rows`, as [part, (first, end)]."""
    firsts = rows[np.diff(rows, prepend=-2) > 1]
    lasts = rows[np.diff(rows, append=rows[-1:] + 2) > 1]
    return np.column_stack([firsts, lasts + 1])
