"""Harrell's concordance index: the share of the pairs of known order that the scores get right.

With the rows sorted latest first, those that surely outlast a row are a prefix. A wavelet matrix
counts the lower ranks in all the prefixes together, in one pass for each bit of the ranks.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.ops.expression import ROW, Value, equal, to_float, to_int, where
from gpu_gbm.backend.ops.math import sort_key
from gpu_gbm.backend.pending import Pending
from gpu_gbm.backend.records import Array
from gpu_gbm.metrics.base import Metric
from gpu_gbm.objectives.metadata import Metadata
from gpu_gbm.objectives.risk_sets import upper_bounds
from gpu_gbm.objectives.running_sums import sum_before
from gpu_gbm.objectives.survival import check_times


class _Pairs(NamedTuple):
    """Those of all workers. Weights become integers, whose running sum has no rounding."""

    latest_first: Array  # the rows
    units: Array | None  # their weights, in that order; None: all 1
    earlier: Array  # the places in that order of the rows that some row outlasts
    outlasting: Array  # for each of those, how many do
    total: float  # the weight of all pairs


def _start(lower: Value, upper: Value) -> Value:
    """Exceeds `_twice` of each time that the row outlasts. A censored row outlasts its own."""
    return _twice(lower) + (lower < upper)


def _twice(time: Value) -> Value:
    """An even integer that compares as the time does."""
    return (sort_key(time) - 2**62) << 1


def _within(start: Value, end: Value, through: Value | None) -> Value:
    return end - start if through is None else sum_before(end, through) - sum_before(start, through)


def _pair_weights(
    place: Value, units: Value | None, start: Value, end: Value, through: Value | None
) -> Value:
    partners = to_float(_within(start, end, through))
    return partners if units is None else partners * units[place]


def _pairs(metadata: Metadata) -> _Pairs:
    backend, xp = metadata.backend, metadata.backend.xp
    lower, upper = map(metadata.gathered, (metadata.label, upper_bounds(metadata)))
    starts = backend.fuse(_start)(lower, upper, out=xp.empty(len(lower), np.int64))
    order = starts.argsort()
    rows = order[::-1].copy()
    ends = backend.fuse(_twice)(upper[rows], out=xp.empty_like(starts))
    outlasting = len(rows) - xp.searchsorted(starts[order], ends, "right")
    earlier = xp.flatnonzero(outlasting)
    outlasting = outlasting[earlier]
    units = through = None
    if metadata.weight is not None:
        scale = 2.0 ** min(62 - math.frexp(metadata.total_weight)[1], 1023)
        units = xp.ceil(metadata.gathered(metadata.weight)[rows] * scale).astype(np.int64)
        through = units.cumsum()
    arguments = earlier, units, 0, outlasting, through
    weights = backend.fuse(_pair_weights)(*arguments, out=xp.empty(len(earlier)))
    return _Pairs(
        rows, units, earlier, outlasting, backend.sum(weights).read() if len(earlier) else 0.0
    )


def _key(row: Value, score: Value, sign: Value) -> Value:
    return sort_key(sign * score[row])


def _is_clear(rank: Value, bit: Value) -> Value:
    return to_int(equal(rank & bit, 0))


def _moved(place: Value, is_clear: Value, clear: Value, rows: Value) -> Value:
    """Where a place goes when the ranks with a clear bit move ahead of the others."""
    before = sum_before(place, clear)
    return where(is_clear > 0, before, clear[rows - 1] + place - before)


def _destination(is_clear: Value, clear: Value, rows: Value) -> Value:
    return _moved(ROW, is_clear, clear, rows)


def _descend(
    rank: Value, start: Value, end: Value, lower: Value, bit: Value, *level: Value
) -> tuple[Value, Value, Value]:
    """Narrows a range to the ranks that share this bit too, and counts those that fall below."""
    clear, clear_units, rows = level
    is_clear = _is_clear(rank, bit)
    below = where(is_clear > 0, 0, _within(start, end, clear_units))
    return _moved(start, is_clear, clear, rows), _moved(end, is_clear, clear, rows), lower + below


def _concordant(lower: Value, place: Value, units: Value | None, *ties: Value) -> Value:
    own = to_float(lower if units is None else to_float(lower) * units[place])
    return own + _pair_weights(place, units, *ties) / 2


def _concordant_weights(backend: Backend, pairs: _Pairs, ranks: Array, bits: int) -> Array:
    """For each earlier row, the weight of its pairs with a lower rank. A tie counts half."""
    xp, units, rows = backend.xp, pairs.units, len(ranks)
    own = ranks[pairs.earlier]
    start, lower = xp.zeros((2, len(own)), np.int64)
    found = start, pairs.outlasting.copy(), lower
    for bit in (1 << place for place in reversed(range(bits))):
        is_clear = backend.fuse(_is_clear)(ranks, bit, out=xp.empty(rows, np.int64))
        clear = is_clear.cumsum()
        clear_units = clear if units is None else (units * is_clear).cumsum()
        backend.fuse(_descend)(own, *found, bit, clear, clear_units, rows, out=found)
        places = backend.fuse(_destination)(is_clear, clear, rows, out=is_clear)
        ranks = _scattered(backend, ranks, places)
        units = None if units is None else _scattered(backend, units, places)
    ties = *found[:2], None if units is None else units.cumsum()
    return backend.fuse(_concordant)(
        lower, pairs.earlier, pairs.units, *ties, out=xp.empty(len(own))
    )


def _scattered(backend: Backend, values: Array, places: Array) -> Array:
    result = backend.xp.empty_like(values)
    result[places] = values
    return result


@dataclass(frozen=True)
class Concordance(Metric):
    """A high score is an early event under cox, and otherwise a late one. No pairs give 0.5."""

    name = "concordance"
    higher_is_better = True
    objective: str

    @override
    def check_labels(self, metadata: Metadata) -> None:
        check_times(metadata)

    @override
    def _value(self, metadata: Metadata, scores: Array, outputs: Array) -> Pending[float]:
        backend, xp, pairs = metadata.backend, metadata.backend.xp, metadata.once(_pairs)
        if not pairs.total:
            return Pending.of(0.5)
        sign = 1.0 if self.objective == "cox" else -1.0
        arguments = pairs.latest_first, metadata.gathered(scores)[0], sign
        risks = backend.fuse(_key)(*arguments, out=xp.empty_like(pairs.latest_first))
        distinct, ranks = xp.unique(risks, return_inverse=True)
        weights = _concordant_weights(backend, pairs, ranks, (len(distinct) - 1).bit_length())
        return backend.sum(weights).then(lambda total: total / pairs.total)
