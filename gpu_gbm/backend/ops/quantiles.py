"""Finds a weighted quantile in each of many groups at once, by radix selection.

Lay a group's keys end to end in ascending order, each as long as its weight. A window slides along
them, from the start at alpha 0 to the end at alpha 1. No weight is less than the window, so it
covers two keys at most. One pass per digit, from the top down, adds up each group's weight by
digit and so narrows down the first of the two. One more pass finds the second.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpu_gbm.backend.collective import SINGLE_WORKER, Communicator
from gpu_gbm.backend.records import Array

KEY_BITS = 32
MANY_GROUPS = 2**13  # more than these take shorter digits, or their tallies would be huge


@dataclass(frozen=True)
class QuantileTask:
    """The caller refills the arrays before each search, which may overwrite them."""

    entries: Array  # int64 [row]: group << KEY_BITS | key, or negative to leave the row out
    weights: Array | None  # int64 [row], adding up to less than 2**63; None: each is `window`
    groups: int
    alpha: float
    window: int
    row_comm: Communicator = SINGLE_WORKER

    @property
    def digit_bits(self) -> int:
        return 8 if self.groups <= MANY_GROUPS else 4

    @property
    def shifts(self) -> range:
        """Where each pass's digit begins."""
        return range(KEY_BITS - self.digit_bits, -1, -self.digit_bits)


class Covered(NamedTuple):
    """What lies under each group's window, as int64 [group]. Empty groups get arbitrary keys."""

    low: Array  # the key under its start
    high: Array  # the key under its end
    reach: Array  # from its start to the end of the rows whose key is `low`


class QuantileFinder(Protocol):
    def find(self) -> Covered:
        """The result lasts until the next search."""
