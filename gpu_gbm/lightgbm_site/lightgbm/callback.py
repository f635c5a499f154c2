"""The callbacks."""

from gpu_gbm.callback import *  # noqa: F403
from gpu_gbm.callback import __all__ as __all__
