"""What gpu_gbm has to reach."""

# GPU training, as a multiple of the fastest peer's speed on the same machine, with the workload
# at its full size and its own number of leaves.
TRAINING_SPEEDUP = dict.fromkeys(
    ["higgs", "epsilon", "msltr", "covtype", "airline", "allstate", "small"], 2.0
)
INGEST_SPEEDUP = dict.fromkeys(["covtype", "allstate"], 2.0)  # bundling included

# GPU training as a multiple of the speed of LightGBM on all the host's cores, and its memory.
HOST_SPEEDUP = {"text": 3.0}
GPU_GIGABYTES = {"text": 8.0}

# GPU training as a multiple of its own speed: with one dense column per feature, and on all rows
# in place of GOSS at top_rate=0.1, other_rate=0.1.
BUNDLING_SPEEDUP = {"allstate": 10.0}
GOSS_SPEEDUP = {"epsilon": 2.0, "higgs": 1.5}

# On the GPU: a tree's time as a multiple of squared loss's (ranking aside), and training's time
# with a validation set a tenth the size, auc and early stopping as a multiple of its time without.
OBJECTIVE_COST = 1.5
VALIDATION_COST = 1.25

# Prediction: the task, our contender, the peer, and our least speed as a multiple of the peer's.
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

# A whole job of any shape, over the fastest peer's speed.
ANY_SHAPE_SPEEDUP = 1.0

# Training from batches on one GPU: the peaks of host memory, and of the card's beside its context.
STREAMING_HOST_GIGABYTES = 4.0
STREAMING_BYTES_PER_VALUE = 3.0

# How far a test score may fall behind LightGBM's, as a share of it.
QUALITY_MARGIN = 0.005


def lead(ours: float, theirs: float, higher_is_better: bool) -> float:
    """How much better our score is, as a share of theirs; negative if it is worse."""
    return (ours - theirs if higher_is_better else theirs - ours) / abs(theirs)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def quality_line(lead: float, peer: str) -> str:
    met = lead >= -QUALITY_MARGIN
    return f"Quality bar, within {QUALITY_MARGIN:.1%} of {peer}: {verdict(met)} ({lead:+.2%})"
