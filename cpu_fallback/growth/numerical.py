"""The best threshold of a numerical feature."""

from typing import Any

from ..jit import helper
from .bins import Bins, bin_at
from .gain import Judge, bar_for, gain_of, may_reach, minus, offer, plus


@helper
def search_numerical(judge: Judge, feature: Any, bins: Bins, best: Any) -> None:
    """Improve `best`.

    LightGBM scans downwards with the missing rows on the left, then upwards with them on the right,
    and keeps the first of equal gains. Those winners are the cuts just below an occupied bin, and
    just above one, so only they are tried; `order` ranks them as LightGBM would meet them.
    """
    count, missing_bin = feature.bins, feature.missing_bin
    missing = bin_at(bins, missing_bin) if 0 <= missing_bin < count else (0, 0, 0)
    cuts = (missing_bin if missing_bin >= count - 1 else count) - 1
    drawn = judge.lot % max(cuts, 1) if judge.lot >= 0 else -1
    search, l2, through, bar = judge.search, judge.rules.l2, missing, bar_for(judge, best)
    for bin_ in range(count):
        cell = bin_at(bins, bin_) if bin_ != missing_bin else (0, 0, 0)
        left, through = through, plus(through, cell)
        if may_reach(search, left, l2, bar) and (drawn == bin_ - 1 if drawn >= 0 else cell[2] > 0):
            gain = gain_of(judge, left, l2, search.bases[0])
            if bin_ > 0 and offer(best, gain, left, judge.feature, -bin_, bin_ - 1):
                # Where training had no missing rows, they follow the larger child.
                is_larger = 2 * left[2] >= search.total[2]
                best.default_left = missing[2] > 0 or missing_bin < 0 or is_larger
                bar = bar_for(judge, best)
        if missing[2] == 0 or bin_ == count - 1:
            continue
        left = minus(through, missing)
        if may_reach(search, left, l2, bar) and (drawn == bin_ if drawn >= 0 else cell[2] > 0):
            gain = gain_of(judge, left, l2, search.bases[0])
            if offer(best, gain, left, judge.feature, bin_, bin_):
                bar = bar_for(judge, best)
