"""SHAP values of a user's data, in LightGBM's layouts and as shap's Explanation."""

import os
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from gpu_gbm.backend import Backend
from gpu_gbm.backend.predict.shap import Explainer
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.inputs.matrix import Matrix, array_module, holder, on_host
from gpu_gbm.data.inputs.sparse import as_csr, dense_rows
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import NUMBERS
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import Schema
from gpu_gbm.predict.flatten import pack
from gpu_gbm.predict.shap_paths import plan_tour
from gpu_gbm.utils.optional import require

# A batch's limits bound the memory beside the result, and the wait for Ctrl-C.
BATCH_VALUES = 2**24
BATCH_STEPS = 2**32  # rows times steps
BUSY_ROWS = 2**14  # enough to fill any device, so the limit on steps stops here


class TreeShap:
    """Some of a model's trees, toured on each device that has needed them."""

    def __init__(self, model: Model, trees: tuple[int, int]) -> None:
        model.forest.require_constant_leaves("SHAP (pred_contrib)")
        self.trees = trees
        self._model = model.between(*trees)
        self._packed = pack(self._model.forest, model.classes)
        self._tour = plan_tour(self._model.forest, self._packed)
        self._explainers: dict[object, Explainer] = {}
        self.steps = int(self._tour.passes["steps"].sum())  # for each row

    def contributions(
        self, backend: Backend, matrix: Matrix, offsets: HostArray | None = None
    ) -> Any:
        """For each class, the features' values and then the expected value, where `matrix` is.

        `offsets` [class, row] are added to the expected values.
        """
        model, values, (classes, features) = self._model, matrix.values, self._tour.outputs
        positions = model.schema.locate(matrix.names, values.shape[1])
        width = len(positions) + 1
        if not isinstance(values, SparseMatrix):
            table = self._table(backend, matrix, positions, classes * width + features, width)
            with array_module(matrix.device_index) as xp:
                _add_to_expected(xp, table, offsets)
                return table.reshape(len(values), model.classes * width)

        # The same columns are stored for each row: the features that the class's trees read.
        counts = np.bincount(classes, minlength=model.classes)
        slots = np.arange(len(classes)) - np.searchsorted(classes, classes)
        stored = int(counts.max()) + 1
        with array_module(matrix.device_index) as xp:
            by_row = replace(matrix, values=as_csr(xp, values))
            table = self._table(backend, by_row, positions, classes * stored + slots, stored)
            _add_to_expected(xp, table, offsets)
            matrices = [
                _sparse(
                    xp,
                    table[:, k, xp.asarray(np.append(np.arange(count), stored - 1))],
                    np.append(features[classes == k], width - 1),
                    values.by_row,
                )
                for k, count in enumerate(counts)
            ]
        return matrices if model.classes > 1 else matrices[0]

    def _table(
        self, backend: Backend, matrix: Matrix, positions: HostArray, places: HostArray, width: int
    ) -> Array:
        """[row, class, width], with the outputs at `places` and the expected values last."""
        model = self._model
        rows = len(matrix.values)
        input_gpu = matrix.device_index
        divisor = max(1, model.iterations) if model.averages_raw_scores else 1
        sparse = isinstance(matrix.values, SparseMatrix)
        if sparse:  # only the features that some tree reads are made dense
            read = np.unique(self._tour.outputs[1])
            positions = np.full(len(positions), -1)
            positions[read] = np.arange(len(read))
        height = max(BUSY_ROWS, BATCH_STEPS // (1 + self.steps))
        height = max(1, min(height, BATCH_VALUES // (model.classes * width)))

        with array_module(input_gpu) as xp:
            table = xp.empty((rows, model.classes, width), np.float64)
            for begin in range(0, rows, height):
                part = slice(begin, min(begin + height, rows))
                batch = (
                    dense_rows(xp, matrix.values, part, positions)
                    if sparse
                    else matrix.values[part]
                )
                with backend.active():
                    if input_gpu is not None:
                        on_cpu = backend.name == "cpu"
                        batch = on_host(batch, input_gpu) if on_cpu else backend.to_device(batch)
                    block = self._block(backend, batch, positions, places, width)
                    if divisor > 1:
                        block /= divisor
                    if input_gpu is None:
                        block = backend.to_host(block)
                block = block if input_gpu is None else holder(input_gpu).to_device(block)
                if len(block) == rows:
                    return block
                table[part] = block
        return table

    def _block(
        self, backend: Backend, batch: Array, positions: HostArray, places: HostArray, width: int
    ) -> Array:
        device = os.getpid(), backend.name, backend.description
        if device not in self._explainers:
            self._explainers[device] = backend.explainer(self._packed, self._tour)
        outputs = self._explainers[device].shap_values(batch, positions)
        block = backend.xp.zeros((len(batch), self._model.classes, width), np.float64)
        block.reshape(len(batch), -1)[:, backend.to_device(places)] = outputs
        block[:, :, -1] = backend.to_device(self._tour.means)
        return block


def _add_to_expected(xp: Any, table: Array, offsets: HostArray | None) -> None:
    if offsets is not None:
        table[:, :, -1] += xp.asarray(offsets).T


def dense_features(schema: Schema, matrix: Matrix) -> HostArray:
    """[row, feature] on the host, in the model's order."""
    values = on_host(matrix.values, matrix.device_index)
    positions = schema.locate(matrix.names, values.shape[1])
    if isinstance(values, SparseMatrix):
        values = dense_rows(np, as_csr(np, values), slice(0, len(values)), positions)
    return np.asarray(values[:, positions])


def by_class(schema: Schema, contributions: HostArray) -> HostArray:
    """Dense SHAP values as [row, feature and then the expected value, class]."""
    width = len(schema.names) + 1
    return contributions.reshape(-1, contributions.shape[1] // width, width).transpose(0, 2, 1)


def explanation(
    schema: Schema, features: HostArray, contributions: HostArray, outputs: tuple[str, ...]
) -> Any:
    """`dense_features` and their SHAP values as a `shap.Explanation`."""
    table = by_class(schema, contributions)
    table = table if table.shape[2] > 1 else table[:, :, 0]
    return require("shap", extra="shap").Explanation(
        table[:, :-1],
        base_values=table[:, -1],
        data=features,
        display_data=_labelled(schema, features),
        feature_names=list(schema.names),
        output_names=list(outputs) or None,
    )


def _labelled(schema: Schema, features: HostArray) -> HostArray | None:
    """`features` with categories as their labels, if it has any."""
    coded = {feature for feature, encoding in schema.encodings.items() if encoding.has_labels}
    if not (coded := coded.union(schema.categorical_features)):
        return None
    shown = features.astype(object)
    for feature in coded:
        codes, rows = np.unique(features[:, feature], return_inverse=True)
        unknown = "other" if schema.encodings.get(feature, NUMBERS).pruned else "missing"
        texts = [
            schema.category_text(feature, int(code)) if -1 < code < np.inf else unknown
            for code in codes.tolist()
        ]
        shown[:, feature] = np.array(texts, object)[rows]
    return shown


def sparse_module(xp: Any) -> Any:
    return import_module("scipy.sparse" if xp is np else "cupyx.scipy.sparse")


def _sparse(xp: Any, table: Array, columns: HostArray, by_row: bool) -> Any:
    """SciPy's or CuPy's CSR or CSC matrix that has `table` in `columns`, the last included."""
    module = sparse_module(xp)
    rows = len(table)
    width = int(columns[-1]) + 1
    if xp is not np and table.size >= 2**31:
        raise InputError("The SHAP values do not fit a CuPy sparse matrix. Pass fewer rows.")
    if by_row:
        indices = xp.tile(xp.asarray(columns.astype(np.int32)), rows)
        arrays = table.ravel(), indices, xp.arange(rows + 1) * len(columns)
        return module.csr_matrix(arrays, shape=(rows, width))
    indices = xp.tile(xp.arange(rows, dtype=np.int32), len(columns))
    starts = np.searchsorted(columns, np.arange(width + 1)) * rows
    return module.csc_matrix((table.T.ravel(), indices, xp.asarray(starts)), shape=(rows, width))
