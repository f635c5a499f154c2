"""What `gpu-gbm predict --times` writes."""

from collections.abc import Sequence
from typing import Any

from gpu_gbm.backend.records import HostArray
from gpu_gbm.booster import Booster
from gpu_gbm.data.files.features import Settings
from gpu_gbm.errors import InputError


def curve_columns(
    booster: Booster, scores: HostArray, times: Sequence[str], settings: Settings
) -> list[tuple[str, Any]]:
    """From raw scores: the median time, and the chance of lasting beyond each of `times`."""
    for name in "predict_raw_score", "predict_leaf_index", "start_iteration_predict":
        if settings.get(name):
            raise InputError(f"--times does not go with {name}.")
    try:
        numbers = list(map(float, times))
    except ValueError:
        raise InputError(f"--times takes numbers, not {','.join(times)}.") from None
    curves = booster._curves(settings.get("num_iteration_predict"))
    chances = zip(times, curves.survival(scores, numbers).T, strict=True)
    return [("median_time", curves.median(scores)), *((f"survival_{t}", c) for t, c in chances)]
