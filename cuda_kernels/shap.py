"""Launches shap.cu on the keys that prediction makes."""

from typing import Any

import numpy as np

from gpu_gbm.backend import prediction, shap
from gpu_gbm.backend.prediction import PackedForest
from gpu_gbm.backend.records import Array, HostArray, record

from .predict import ForestPredictor
from .runtime import Gpu
from .source import c_type, pointer, source

THREADS = 256
MAX_BLOCKS = 2**31 - 1

DEVICE_TOUR = record(
    "DeviceTour",
    laps=pointer("const TourLap"),
    steps=pointer("const TourStep"),
    points=pointer("const QuadraturePoint"),
    category_words=pointer("const unsigned"),
    lap_count=np.uint32,
)


class ForestExplainer:
    """Implements `Explainer`."""

    def __init__(self, gpu: Gpu, forest: PackedForest, tour: shap.Tour) -> None:
        self._gpu, self._tour, self._predictor = gpu, tour, ForestPredictor(gpu, forest)
        arrays = tour.laps, tour.steps, tour.points, forest.category_words
        self._arrays = list(map(gpu.upload, arrays))
        self._record = np.array([(*map(gpu.address, self._arrays), len(tour.laps))], DEVICE_TOUR)
        gpu.mark().synchronize()  # other threads will use it on streams of their own
        self._source = source(
            "shap.cu",
            KEY=c_type(np.dtype(forest.key_type)),
            THREADS=THREADS,
            PATH_WORDS=1 << (tour.depth // 64).bit_length(),
            POINTS=shap.POINTS,
            MAX_DETOURS=shap.MAX_DETOURS,
            DESCEND=shap.DESCEND,
            VISIT_LEAF=shap.VISIT_LEAF,
            ASCEND=shap.ASCEND,
            MISSING_RIGHT=prediction.MISSING_RIGHT,
            BY_CATEGORY=prediction.BY_CATEGORY,
            COLUMN_SHIFT=prediction.COLUMN_SHIFT,
        )

    def shap_values(self, values: Any, positions: HostArray) -> Array:
        totals = self._gpu.xp.zeros((self._tour.outputs.shape[1], len(values)), np.int64)
        if laps := len(self._tour.laps):
            kernel, flat = self._gpu.kernel(self._source, "run_laps"), totals.reshape(-1)
            height = MAX_BLOCKS // laps * THREADS
            for first in range(0, len(values), height):
                part = values[first : first + height]
                for begin, count, rows in self._predictor.chunks(part, positions):
                    blocks = -(-count // THREADS) * laps
                    kernel(blocks, THREADS, self._record, rows, flat[first + begin :], len(values))
        return totals.T * self._tour.quantum
