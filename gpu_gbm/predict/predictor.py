"""Runs a model on a user's data: picks the device, matches the columns, shapes the result."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gpu_gbm import devices, dialect, objectives
from gpu_gbm.backend import Backend
from gpu_gbm.backend.predict.forest import EarlyStop, PackedForest, Predictor
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix, moved
from gpu_gbm.data.batches import as_batches
from gpu_gbm.data.inputs.align import for_model
from gpu_gbm.data.inputs.any_width import for_model_of_any_width
from gpu_gbm.data.inputs.matrix import Matrix, array_module, holder, on_host
from gpu_gbm.data.inputs.sparse import as_csr
from gpu_gbm.data.inputs.stream import Stream
from gpu_gbm.errors import InputError
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Schema
from gpu_gbm.params import DECLARATIONS, Params, canonical
from gpu_gbm.params.declaration import Role
from gpu_gbm.predict.early_stop import early_scores, early_stop
from gpu_gbm.predict.flatten import pack
from gpu_gbm.predict.linear import LinearPredictor
from gpu_gbm.predict.offsets import Offsets
from gpu_gbm.predict.shap import TreeShap, sparse_module

type Output = Literal["response", "raw", "leaves"]
type _Route = tuple[devices.Choice, Predictor, EarlyStop | None]

SMALL_BATCH = 2**18  # rows times trees; with fewer, the trip to a GPU is most of the time
SMALL_SHAP_BATCH = 2**21  # the same, as rows times the steps of the depth-first order
_ANY_WIDTH = "predict_disable_shape_check"
_HAS_AN_ARGUMENT = {
    "predict_raw_score": "raw_score",
    "predict_leaf_index": "pred_leaf",
    "predict_contrib": "pred_contrib",
    "start_iteration_predict": "start_iteration",
    "num_iteration_predict": "num_iteration",
}


def without_gpu_demand(params: Params) -> Params:
    """For a model that has moved to another process, which may have no GPU."""
    if params.device_type.lower() == "cpu":
        return params
    return replace(params, device_type="auto", gpu_device_id=-1, gpu_device_id_list=())


def by_batch(
    data: Any,
    schema: Schema,
    compute: Callable[[Matrix], Any],
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """`compute` for the rows of `data`, matched to `schema`. Batches are read once, in turn."""
    any_width = overrides and _ANY_WIDTH in overrides and canonical(overrides).get(_ANY_WIDTH)
    matched = for_model_of_any_width if any_width else for_model
    if type(data) is np.ndarray or (tables := _tables_in(data)) is None:
        return compute(matched(data, schema))
    results = []
    forms = set()
    for table in tables:
        if len(getattr(table, "shape", ())) == 2 and not table.shape[0]:
            continue
        matrix = matched(table, schema)
        results.append(compute(matrix))
        forms.add((matrix.device_index, hasattr(results[-1], "__dlpack__")))
        if len(forms) > 1:
            raise InputError(
                "The batches must all be on the host or on one GPU, and for SHAP values all be "
                "sparse or all dense."
            )
    if not results:
        raise InputError("The data is empty: there is no batch with rows.")
    with array_module(matrix.device_index) as xp:
        return _joined(np if isinstance(results[0], np.ndarray) else xp, results)


def _tables_in(data: Any) -> Iterator[Any] | None:
    if isinstance(data, Matrix):
        return data.values.read() if isinstance(data.values, Stream) else None
    batches = as_batches(data)
    return (batch["data"] for batch in batches) if batches else None


def _joined(xp: Any, results: list[Any]) -> Any:
    """Arrays; or the SHAP values of sparse rows, which are a matrix or a list of them by class."""
    if isinstance(results[0], list):
        return [_joined(xp, list(of_class)) for of_class in zip(*results, strict=True)]
    if hasattr(results[0], "__dlpack__"):
        return xp.concatenate(results)
    return sparse_module(xp).vstack(results, results[0].format)


class ModelPredictor:
    """A model, loaded on each device that has needed it.

    It takes no lock, which a fork could leave held. Two threads may at worst both fill a cache.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.last_choice: devices.Choice | None = None
        self._routes: dict[object, _Route] = {}
        self._predictors: dict[object, Predictor] = {}
        self._shap: TreeShap | None = None  # for the latest range of trees

    def run(
        self,
        data: Any,
        trees: tuple[int, int],
        output: Output | Literal["contributions"],
        params: Params,
        overrides: Mapping[str, Any],
        init_score: Any = None,
    ) -> Any:
        """The result for any input. `overrides` are the parameters of this call."""
        offsets = None if init_score is None else Offsets(init_score, self.model)

        def compute(matrix: Matrix) -> Any:
            own = offsets.take(len(matrix.values)) if offsets else None
            if output == "contributions":
                return self.contributions(matrix, trees, params, overrides, own)
            return self.predict(matrix, trees, output, params, overrides, own)

        result = by_batch(data, self.model.schema, compute, overrides)
        if offsets:
            offsets.require_all_taken()
        return result

    def predict(
        self,
        matrix: Matrix,
        trees: tuple[int, int],
        output: Output,
        params: Params,
        overrides: Mapping[str, Any],
        offsets: HostArray | None = None,
    ) -> Array:
        """The result, in the memory of the device that holds `matrix`.

        `offsets` [class, row] are added to the raw scores.
        """
        values = matrix.values
        input_gpu = matrix.device_index
        positions = self.model.schema.locate(matrix.names, values.shape[1])
        if isinstance(values, SparseMatrix):
            with array_module(input_gpu) as xp:
                values = as_csr(xp, values)
        small = input_gpu is None and len(values) * (trees[1] - trees[0]) < SMALL_BATCH
        case = os.getpid(), input_gpu, small, repr(overrides) if overrides else None
        if case not in self._routes:
            self._routes[case] = self._route(params, overrides, input_gpu, small)
        choice, predictor, stop = self._routes[case]
        self.last_choice = choice
        backend = choice.backend

        with backend.active():
            if input_gpu is not None:
                on_cpu = backend.name == "cpu"
                values = on_host(values, input_gpu) if on_cpu else moved(values, backend.to_device)
            if output == "leaves":
                result = predictor.leaves(values, positions, *trees)
            else:
                if stop is None:
                    scores = predictor.scores(values, positions, *trees)
                elif offsets is None:
                    classes = self.model.classes
                    scores = early_scores(
                        backend, predictor, values, positions, trees, classes, stop
                    )
                else:
                    raise InputError("pred_early_stop cannot be combined with an init_score.")
                result = self._finish(backend, scores, trees, output, offsets)
            if input_gpu is None:
                return backend.to_host(result)
        with (gpu := holder(input_gpu)).active():
            return gpu.to_device(result)

    def predict_whole(self, data: Any, output: Output, params: Params) -> Array:
        """With all trees, for any input."""
        return self.run(data, (0, len(self.model.forest)), output, params, {})

    def contributions(
        self,
        matrix: Matrix,
        trees: tuple[int, int],
        params: Params,
        overrides: Mapping[str, Any],
        offsets: HostArray | None = None,
    ) -> Any:
        """SHAP values, in the memory of the device that holds `matrix`."""
        shap = self._shap
        input_gpu = matrix.device_index
        if shap is None or shap.trees != trees:
            shap = self._shap = TreeShap(self.model, trees)
        small = input_gpu is None and len(matrix.values) * shap.steps < SMALL_SHAP_BATCH
        choice = self.last_choice = _choose(_overridden(params, overrides), input_gpu, small)
        return shap.contributions(choice.backend, matrix, offsets)

    def _finish(
        self,
        backend: Backend,
        scores: Array,
        trees: tuple[int, int],
        output: Output,
        offsets: HostArray | None,
    ) -> Array:
        """From sums as [class, row] to what the user asked for, as [row] or [row, class]."""
        model = self.model
        if model.averages_raw_scores if output == "raw" else model.average_output:
            scores /= max(1, (trees[1] - trees[0]) // model.classes)
        if offsets is not None:
            scores += backend.to_device(offsets)
        if output == "response" and model.objective and scores.size:
            scores = self._objective.transform(backend, scores)
            if model.calibration and trees == (0, model.calibration.iterations * model.classes):
                scores = model.calibration.applied(backend.xp, model.quantiles, scores)
        return scores[0] if model.classes == 1 else backend.xp.ascontiguousarray(scores.T)

    def _route(
        self, params: Params, overrides: Mapping[str, Any], input_gpu: int | None, small: bool
    ) -> _Route:
        choice = _choose(_overridden(params, overrides), input_gpu, small)
        device = choice.backend.name, choice.backend.description
        if device not in self._predictors:
            with choice.backend.active():
                self._predictors[device] = self._load(choice.backend)
        return choice, self._predictors[device], early_stop(self.model, overrides)

    def _load(self, backend: Backend) -> Predictor:
        forest = self.model.forest
        if forest.linear:
            return LinearPredictor(backend, self._packed, forest, forest.linear)
        return backend.predictor(self._packed)

    @cached_property
    def _packed(self) -> PackedForest:
        return pack(self.model.forest, self.model.classes)

    @cached_property
    def _objective(self) -> objectives.Objective:
        return objectives.from_header(self.model.objective or "")


def _choose(params: Params, input_gpu: int | None, small: bool) -> devices.Choice:
    if small and params.device_type.lower() == "auto" and devices.takes_any_gpu(params):
        return devices.Choice(devices.cpu(params.num_threads), "the batch is small")
    return devices.select(params, input_gpu)


def _overridden(params: Params, overrides: Mapping[str, Any]) -> Params:
    """`params` with the keyword arguments of one call to predict."""
    given = canonical(overrides)
    if dialect.current.ignores_idle_parameters:
        idle = (n for n in given if n in _HAS_AN_ARGUMENT or DECLARATIONS[n].role is Role.SUPPORTED)
        given = {name: given[name] for name in given.keys() - idle}
    for name, value in given.items():
        DECLARATIONS[name].require_built(value)
        if name in _HAS_AN_ARGUMENT:
            raise InputError(f"Pass {_HAS_AN_ARGUMENT[name]} to predict, in place of {name}.")
        if DECLARATIONS[name].role is Role.SUPPORTED:
            raise InputError(f"Parameter {name} acts in training, and cannot act in predict.")
    if devices.forked_from_gpu() or "device_type" in given:
        params = without_gpu_demand(params)
    return replace(params, **given)
