"""The best threshold of a numerical feature."""

from typing import Any

from ..jit import helper
from .bins import Bins, bin_at
from .gain import Search, gain_of, minus, offer, plus


@helper
def search_numerical(
    rules: Any, search: Search, id_: int, feature: Any, bins: Bins, best: Any
) -> None:
    """Improve `best`.

    LightGBM scans downwards with the missing rows on the left, then upwards with them on the right,
    and keeps the first of equal gains. Those winners are the cuts just below an occupied bin, and
    just above one, so only they are tried; `order` ranks them as LightGBM would meet them.
    """
    count, missing_bin = feature.bins, feature.missing_bin
    missing = bin_at(bins, missing_bin) if 0 <= missing_bin < count else (0, 0, 0)
    through = missing
    for bin_ in range(count):
        cell = bin_at(bins, bin_)
        if cell[2] == 0 or bin_ == missing_bin:
            continue
        left, through = through, plus(through, cell)
        gain = gain_of(rules, search, left, rules.l2)
        if bin_ > 0 and offer(best, gain, left, id_, -bin_, bin_ - 1):
            # Where training had no missing rows, they follow the larger child.
            is_larger = 2 * left[2] >= search.total[2]
            best.default_left = missing[2] > 0 or missing_bin < 0 or is_larger
        if missing[2] > 0 and bin_ < count - 1:
            left = minus(through, missing)
            offer(best, gain_of(rules, search, left, rules.l2), left, id_, bin_, bin_)
