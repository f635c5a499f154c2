"""Chooses the rows that an iteration's trees are grown on, without leaving the device."""

from collections.abc import Iterator, Sequence
from typing import override

import numpy as np

from gpu_gbm.backend.ops import random
from gpu_gbm.backend.ops.expression import ROW, Value, to_bits, where
from gpu_gbm.backend.ops.math import widened
from gpu_gbm.backend.records import Array
from gpu_gbm.backend.tree.grower import RowSample
from gpu_gbm.errors import InputError
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.query_order import query_numbers
from gpu_gbm.params import Params

LAST = 2**63 - 1  # the rank of a row that is out of the running

type Group = tuple[range, RowSample | None]  # classes whose trees grow together, and their rows


def _number_of(numbers: Value | None) -> Value:
    return ROW if numbers is None else numbers


class AllRows:
    """Every row but those of weight zero, which act as if absent."""

    changes_hessians = False

    def __init__(self, params: Params, metadata: Metadata) -> None:
        self.params = params
        self._metadata = metadata
        self._backend = metadata.backend
        kept = None if metadata.weight is None else metadata.weight > 0
        present = metadata.rows if kept is None else int(kept.sum())
        self._present = sum(metadata.shards.allgather(present))
        self._kept = kept if metadata.most(present < metadata.rows) else None
        self._unsampled: RowSample | None = None
        if present < metadata.rows:
            self._unsampled = self._backend.compact_rows(kept, self._room())

    def sample(self, iteration: int, derivatives: tuple[Array, ...]) -> RowSample | None:
        """None means every row. It may scale `derivatives` in place."""
        return self._unsampled

    def groups(self, iteration: int, derivatives: tuple[Array, ...], size: int) -> Iterator[Group]:
        """The iteration's tree groups, of up to `size` trees each."""
        rows = self.sample(iteration, derivatives)
        classes = range(len(derivatives[0]))
        return ((classes[first : first + size], rows) for first in classes[::size])

    def _numbered(self, counted: Array | None) -> Array | None:
        """What each row draws by: how many before it are `counted`, or -1 if it is absent."""
        return self._unless_absent(self._metadata.numbers(counted))

    def _unless_absent(self, numbers: Array | None) -> Array | None:
        return numbers if self._kept is None else self._backend.xp.where(self._kept, numbers, -1)

    def _room(self) -> RowSample:
        return RowSample(self._metadata.empty(np.int32), self._backend.xp.empty(1, np.int32))


def _is_bagged(
    numbers: Value | None, label: Value | None, key: Value, share: Value, positive_share: Value
) -> Value:
    number = _number_of(numbers)
    share = share if label is None else where(label > 0, positive_share, share)
    return (random.uniform(key, number) < share) & (number >= 0)


class Bagging(AllRows):
    """Keeps each row, or each query, with a fixed probability."""

    def __init__(self, params: Params, metadata: Metadata) -> None:
        super().__init__(params, metadata)
        self._sample = self._room()
        self._drawn_at = -1
        if params.bagging_by_query:
            if metadata.query_starts is None:
                raise InputError("bagging_by_query needs a Dataset with groups.")
            self._numbers = self._unless_absent(query_numbers(metadata))
        else:
            self._numbers = self._numbered(self._kept)

    @override
    def sample(self, iteration: int, derivatives: tuple[Array, ...]) -> RowSample:
        params = self.params
        iteration -= iteration % (params.bagging_freq or 1)
        if iteration != self._drawn_at:
            label = None
            shares = (params.bagging_fraction,) * 2
            if params.bags_by_label:
                label = self._metadata.label
                shares = params.neg_bagging_fraction, params.pos_bagging_fraction
            key = random.key(params.bagging_seed, "bag", iteration)
            kept = self._metadata.empty(bool)
            self._backend.fuse(_is_bagged)(self._numbers, label, key, *shares, out=kept)
            self._backend.compact_rows(kept, self._sample)
            self._drawn_at = iteration
        return self._sample


def _importance(gradient: Value, hessian: Value) -> Value:
    return abs(widened(gradient) * widened(hessian))


def _rank(numbers: Value | None, key: Value, *terms: Value) -> Value:
    """Lower for more important rows. A hash breaks ties, so that no two rows rank the same."""
    importance = _importance(*terms) if len(terms) == 2 else terms[0]
    number = _number_of(numbers)
    rank = (LAST - to_bits(importance)) >> 32 << 32 | random.shuffled(key, number)
    return where(number >= 0, rank, LAST)


def _priority(numbers: Value | None, key: Value, rank: Value, last_top: Value) -> Value:
    """0 for the top rows, and a place in a random order for the others."""
    priority = (random.shuffled(key, _number_of(numbers)) + 1) << 30
    return where(rank <= last_top[0], 0, where(rank < LAST, priority, LAST))


def _amplified(
    gradient: Value, hessian: Value, priority: Value, factor: Value
) -> tuple[Value, Value]:
    factor = where(priority > 0, factor, 1)
    return widened(gradient) * factor, widened(hessian) * factor


def _is_within(priority: Value, last: Value) -> Value:
    return priority <= last[0]


class Goss(AllRows):
    """Keeps the rows of largest |g * h|, and a draw of the others, amplified to stand for all."""

    changes_hessians = True

    def __init__(self, params: Params, metadata: Metadata) -> None:
        super().__init__(params, metadata)
        self._sample, self._numbers = self._room(), self._numbered(self._kept)
        self._top = max(1, int(self._present * params.top_rate))
        self._others = min(
            max(1, int(self._present * params.other_rate)), self._present - self._top
        )

    @override
    def sample(self, iteration: int, derivatives: tuple[Array, ...]) -> RowSample | None:
        # Until the scores have had time to move, large gradients say nothing.
        if iteration < int(1 / self.params.learning_rate) or not self._others:
            return self._unsampled
        backend = self._backend
        numbers = self._numbers
        empty = self._metadata.empty
        ties, hashes = (random.key(self.params.bagging_seed, p, iteration) for p in ("tie", "goss"))
        terms = tuple(plane[0] for plane in derivatives)
        if len(derivatives[0]) > 1:
            terms = (backend.fuse(_importance, "sum")(*derivatives, out=empty()),)

        ranks = backend.fuse(_rank)(numbers, ties, *terms, out=empty(np.int64))
        last_top = backend.select(ranks, self._top, self._metadata.shards)
        backend.fuse(_priority)(numbers, hashes, ranks, last_top, out=ranks)
        last_kept = backend.select(ranks, self._top + self._others, self._metadata.shards)
        factor = (self._present - self._top) / self._others
        backend.fuse(_amplified)(*derivatives, ranks, factor, out=derivatives)
        kept = backend.fuse(_is_within)(ranks, last_kept, out=empty(bool))
        return backend.compact_rows(kept, self._sample)


class PerTarget:
    """A sampler for each target. A tree group shares its rows, so trees grow one at a time."""

    def __init__(self, samplers: Sequence[AllRows]) -> None:
        self._samplers = samplers
        self.params = samplers[0].params
        self.changes_hessians = samplers[0].changes_hessians

    def groups(self, iteration: int, derivatives: tuple[Array, ...], size: int) -> Iterator[Group]:
        for k, sampler in enumerate(self._samplers):
            sampler.params = self.params
            own = tuple(plane[k : k + 1] for plane in derivatives)
            yield range(k, k + 1), sampler.sample(iteration, own)


def row_sampler(params: Params, metadata: Metadata) -> AllRows | PerTarget:
    kind = Goss if params.uses_goss else Bagging if params.uses_bagging else AllRows
    targets = metadata.targets
    goes_by_label = params.uses_goss or (params.uses_bagging and params.bags_by_label)
    if len(targets) > 1 and (goes_by_label or any(own.missing is not None for own in targets)):
        return PerTarget([kind(params, target) for target in targets])
    return kind(params, metadata)
