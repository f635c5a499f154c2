"""Calibrates a model's quantiles on a Dataset; model/calibration.py has the method."""

import numpy as np

from gpu_gbm import devices, objectives
from gpu_gbm.data.dataset import Dataset
from gpu_gbm.data.files.load import split_settings
from gpu_gbm.data.inputs.matrix import as_numbers, on_host
from gpu_gbm.errors import InputError
from gpu_gbm.model.calibration import Calibration, conformal_shifts, require_rows
from gpu_gbm.model.model import Model
from gpu_gbm.params import Params
from gpu_gbm.predict.predictor import ModelPredictor


def calibration_on(dataset: Dataset, model: Model, running: Params) -> Calibration:
    """For all of the model's trees. Rows count alike, but for those of weight zero."""
    dataset._read_file_for(model, split_settings(model, dataset.params)[0])
    require_rows(model.quantiles, dataset.num_data())
    fields = dataset._loaded().fields
    if fields.targets > 1:
        raise InputError(f"Calibration takes one label per row, not {fields.targets}.")
    raw = ModelPredictor(model).predict_whole(dataset._raw_matrix("Calibrating"), "raw", running)
    scores = np.ascontiguousarray(on_host(*as_numbers(raw, "scores")).T)
    cpu = devices.cpu(running.num_threads)
    with cpu.active():
        rows = dataset._meta_info(cpu, model.classes)
        if rows.init_score is not None:
            scores += rows.init_score
        quantiles = objectives.from_header(model.objective or "").transform(cpu, scores)
    present = slice(None) if rows.weight is None else rows.weight > 0
    shifts = conformal_shifts(model.quantiles, quantiles[:, present], rows.label[present])
    return Calibration(model.iterations, shifts)
