"""Censored times. A row's label is the earliest time of its event, and this is the latest."""

from typing import Any, override

import numpy as np

from gpu_gbm.data.shards import WHOLE, Shard
from gpu_gbm.data.vectors import Vector, check_length, refuse_first
from gpu_gbm.errors import InputError


class UpperBounds(Vector):
    """They may be infinite."""

    def check_against(self, label: Vector | None, shard: Shard) -> None:
        """Call it before rows are taken from them, so that an error has the user's row number."""
        if label is None:
            return
        lower, upper = label.for_user(), self.for_user()
        if lower.ndim > 1:
            raise InputError("A label_upper_bound needs one label for each row, not several.")
        check_length(lower, "label", self._rows)
        self._check()
        refuse_first(~(lower >= 0), lower, "time", "0 or more", shard=shard)
        rule = "at least the row's label_lower_bound, or inf if the event has not come"
        refuse_first(~(upper >= lower), upper, self._what, rule, shard=shard)

    @override
    def _check(self, shard: Shard = WHOLE) -> None:
        check_length(self._values, self._what, self._rows)


def label_of(label: Any, lower: Any, upper: Any) -> Any:
    """The label among a Dataset's arguments, of which `label_lower_bound` is another name."""
    if lower is None:
        return label
    if label is not None:
        raise InputError("label_lower_bound takes the place of label. Pass only one of them.")
    if upper is None:
        raise InputError("label_lower_bound needs a label_upper_bound.")
    return lower


def upper_bounds_from(time: Any, event: Any) -> Any:
    """`event` is 1 where it came at that time, and 0 where it had not come by then."""
    if np.shape(event) != np.shape(time):
        raise InputError(f"There are {np.size(time)} times, but {np.size(event)} events.")
    rule = "1 if it was observed, or 0 if the time is censored"
    refuse_first((event != 0) & (event != 1), event, "event", rule)
    return np.where(event == 1, time, np.inf)
