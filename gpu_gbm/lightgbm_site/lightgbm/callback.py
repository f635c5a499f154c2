"""The callbacks."""

from collections.abc import Sequence
from typing import Any

from gpu_gbm import EvalResult
from gpu_gbm.callback import *  # noqa: F403
from gpu_gbm.callback import __all__, _line  # noqa: F401


def _format_eval_result(value: Sequence[Any], show_stdv: bool = True) -> str:
    """AutoGluon imports this, as do many callbacks that write to a logger."""
    return _line(0, [EvalResult(*value)], show_stdv).partition("\t")[2]
