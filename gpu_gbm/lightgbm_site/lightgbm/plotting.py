"""The plots."""

from gpu_gbm.plotting import *  # noqa: F403
from gpu_gbm.plotting import __all__  # noqa: F401
