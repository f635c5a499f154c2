"""The best threshold of a numerical feature."""

from typing import Any

from ..jit import helper
from .bins import Bins, bin_at
from .gain import Judge, gain_of, minus, offer, plus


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
    l2, base, through = judge.rules.l2, judge.search.bases[0], missing
    for bin_ in range(count):
        cell = bin_at(bins, bin_) if bin_ != missing_bin else (0, 0, 0)
        if cell[2] == 0 and drawn < 0:
            continue
        left, through = through, plus(through, cell)
        if bin_ > 0 and (drawn < 0 or drawn == bin_ - 1):
            gain = gain_of(judge, left, l2, base)
            if offer(best, gain, left, judge.feature, -bin_, bin_ - 1):
                # Where training had no missing rows, they follow the larger child.
                is_larger = 2 * left[2] >= judge.search.total[2]
                best.default_left = missing[2] > 0 or missing_bin < 0 or is_larger
        if missing[2] > 0 and bin_ < count - 1 and (drawn < 0 or drawn == bin_):
            left = minus(through, missing)
            offer(best, gain_of(judge, left, l2, base), left, judge.feature, bin_, bin_)
