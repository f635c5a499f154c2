"""`gpu-gbm warm-up`: runs the kernels on small inputs, which leaves them in the disk caches."""

from itertools import product
from typing import Any

import numpy as np

from gpu_gbm import devices, selfcheck
from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.engine import train
from gpu_gbm.params import Params
from gpu_gbm.selfcheck import tables

_CLASSES = {"regression": 1, "binary": 1, "multiclass": 3}
_ORDERS = np.ascontiguousarray, np.asfortranarray


def warm_up(settings: dict[str, Any]) -> None:
    chosen = devices.select(Params.parse(settings)).backend
    for backend in {"cpu": devices.cpu(), chosen.name: chosen}.values():
        print(f"Compiling kernels for {backend.name}", flush=True)
        with backend.active():
            for check in selfcheck.KERNELS.values():
                list(check(backend))
        _fit_and_predict(backend, *tables.numbers(), [])
        _fit_and_predict(backend, *tables.mixed(), tables.CATEGORICAL)
    print("The kernels are ready.")


def _fit_and_predict(backend: Backend, x: HostArray, y: HostArray, categorical: list[int]) -> None:
    """Kernels differ by objective, and by the type and order of the input."""
    for objective, dtype, ordered in product(_CLASSES, (np.float32, np.float64), _ORDERS):
        values = ordered(x, dtype)
        classes = _CLASSES[objective]
        label = np.digitize(y, [0.5, 1.5][: max(1, classes - 1)])
        data = Dataset(values, label, categorical_feature=categorical)
        params = tables.running_on(backend) | {"objective": objective, "num_class": classes}
        valid = data.create_valid(values, label)
        train(params, data, 2, [valid]).predict(values, device_type=backend.name)
