"""Reads from a file which times are censored. The label's column holds the times."""

from collections.abc import Callable

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.files.column_roles import label_position, position_for
from gpu_gbm.data.files.features import Settings
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.errors import InputError


def bound_fields(
    file: FileTable, settings: Settings, numbers: Callable[[FileTable, int], HostArray]
) -> dict[str, HostArray]:
    """The Dataset's `label_upper_bound`, if a column tells it. An empty bound is infinite."""
    event_at = position_for(file, settings, "event_column")
    bound_at = position_for(file, settings, "upper_bound_column")
    if event_at is not None and bound_at is not None:
        raise InputError("An event_column and an upper_bound_column say the same. Keep one.")
    if bound_at is not None:
        bounds = numbers(file, bound_at)
        return {"label_upper_bound": np.where(np.isnan(bounds), np.inf, bounds)}
    if event_at is None:
        return {}
    events, times = numbers(file, event_at), numbers(file, label_position(file, settings))
    for row in np.flatnonzero((events != 0) & (events != 1) & ~np.isnan(times))[:1]:
        raise InputError(
            f"{file.describe(event_at)} has {events[row]:g} in row {row + 1}. It must be 1 for an "
            "event, or 0 for a censored time."
        )
    return {"label_upper_bound": np.where(events == 1, times, np.inf)}
