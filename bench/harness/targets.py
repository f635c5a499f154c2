"""What gpu_gbm has to reach."""

from collections.abc import Collection
from typing import NamedTuple

from bench.harness.workloads import HEADLINE


class Race(NamedTuple):
    """The least that our speed at some steps may be, as a multiple of the fastest baseline's."""

    steps: tuple[str, ...]
    least: float
    baseline: str | None = None  # None: every baseline, of which one must be on the GPU
    workloads: Collection[str] = HEADLINE
    trees: int = 100
    scale: float = 1.0
    ours: str = "gpu_gbm-cuda"
    least_mean: float | None = None  # the geometric mean over the workloads


TRAINING = Race(("train",), 3, least_mean=4)
RACES = [
    TRAINING,
    Race(("train",), 2.5, trees=500),
    Race(("ingest", "train"), 4),
    Race(("ingest",), 2, workloads=("covtype", "allstate")),  # bundling included
    Race(("train",), 15, "lightgbm-cuda"),
    Race(("train",), 3, "lightgbm-cpu", workloads=("text",)),
    Race(
        ("ingest", "train", "predict"),
        1,
        "lightgbm-cpu",
        scale=0.1,
        ours="gpu_gbm-cpu",
        least_mean=1.5,
    ),
]

# The baselines to beat, from a run of them all on an H200. On airline, one leads with ingest and
# one without.
FASTEST_KNOWN = {
    "higgs": ["falcata-64-levels"],
    "epsilon": ["falcata-4-levels"],
    "msltr": ["falcata-64-levels"],
    "covtype": ["catboost"],
    "airline": ["xgboost-depthwise", "falcata-4-levels"],
    "allstate": ["falcata-64-levels"],
    "small": ["falcata-4-levels"],
}

# Peak GPU memory: as a multiple of XGBoost's, and in bytes.
MEMORY_OVER_XGBOOST = 1.5
GPU_BYTES = 8e9

# GPU training as a multiple of its own speed: with one dense column per feature, and on all rows
# in place of GOSS at top_rate=0.1, other_rate=0.1.
BUNDLING_SPEEDUP = {"allstate": 10.0}
GOSS_SPEEDUP = {"epsilon": 2.0, "higgs": 1.5}

# On the GPU: a tree's time as a multiple of squared loss's (ranking aside), and training's time
# with a validation set a tenth the size, auc and early stopping as a multiple of its time without.
OBJECTIVE_COST = 1.5
VALIDATION_COST = 1.25

# Prediction: the task, our library, the baseline, and our least speedup over it.
PREDICTION_SPEEDUP = [
    ("host batch", "gpu_gbm-cuda", "xgboost-leafwise", 3.0),
    ("device batch", "gpu_gbm-cuda", "xgboost-leafwise", 1.0),
    ("host batch", "gpu_gbm-cpu", "lightgbm-cpu", 2.0),
    ("SHAP", "gpu_gbm-cuda", "lightgbm-cpu", 50.0),
    ("SHAP", "gpu_gbm-cuda", "xgboost-leafwise", 1.0),
    ("array row", "gpu_gbm-cpu", "lightgbm-cpu", 1.0),
    ("labelled row", "gpu_gbm-cpu", "lightgbm-cpu", 10.0),
]

# Building a Dataset from a frame with strings, over LightGBM's speed from ready-made categoricals.
FRAME_INGEST_SPEEDUP = 1.0

# A whole job of any shape, over the fastest baseline's speed.
ANY_SHAPE_SPEEDUP = 1.0

# Cross-validation and a search over parameters, over the fastest baseline's speed.
MANY_FITS_SPEEDUP = {"cpu": {"cv": 2.5, "search": 2.5}, "cuda": {"cv": 8.0, "search": 10.0}}

# A new process's time with device_type="auto", as a multiple of that on the better device.
AUTO_COST = 1.3

# Training from batches on one GPU: the peaks of host memory, and of the card's beside its context.
STREAMING_HOST_GIGABYTES = 4.0
STREAMING_BYTES_PER_VALUE = 3.0

# A new process on the small workload, from import to prediction, on either device.
FIRST_RUN_SECONDS = 15.0
LATER_RUN_SECONDS = 2.0

# The bytes that data-parallel workers send for a tree of 2,000 features, over those of voting.
VOTING_SAVING = 10.0

# How much faster than its job a step's time or memory may grow. Larger data leaves the caches.
GROWTH_SLACK = 2.0

# How far a test score may fall behind LightGBM's, as a share of it.
QUALITY_MARGIN = 0.005


def lead(ours: float, theirs: float, higher_is_better: bool) -> float:
    """How much better our score is, as a share of theirs; negative if it is worse."""
    return (ours - theirs if higher_is_better else theirs - ours) / abs(theirs)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def quality_line(lead: float, baseline: str) -> str:
    met = lead >= -QUALITY_MARGIN
    return (
        f"Quality target, within {QUALITY_MARGIN:.1%} of {baseline}: {verdict(met)} ({lead:+.2%})"
    )
