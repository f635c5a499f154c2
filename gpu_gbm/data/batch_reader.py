"""Reads batches. The first pass counts the rows, and collects the fields and the categories.

It also marks each batch, so that later passes notice a source that yields something else.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from gpu_gbm import limits
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.batches import Batches
from gpu_gbm.data.binning.sample import stratified
from gpu_gbm.data.fields import Fields
from gpu_gbm.data.inputs.columnar import Columns
from gpu_gbm.data.inputs.concat import ColumnMetadata
from gpu_gbm.data.inputs.matrix import Matrix, array_module, as_matrix
from gpu_gbm.data.inputs.stream import Stream, host_values, rows_of
from gpu_gbm.data.targets import NamedTargets, target_names
from gpu_gbm.data.vectors import check_length
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import ColumnEncodings
from gpu_gbm.utils.growable_array import GrowableArray

MARKED_VALUES = 2**16  # of each batch; a checksum of them all would take longer than binning
MARKED_ROWS = 64  # the fewest


def scan(batches: Batches) -> tuple[Matrix, dict[str, Any]]:
    """The table as a stream, and the fields that came with its batches."""
    if isinstance(batches.source, Iterator):
        raise InputError(
            "A Dataset reads its batches several times, and an iterator can be read only once. "
            "Pass Batches the function that makes it, without calling it."
        )
    buffers: dict[str, GrowableArray] = defaultdict(GrowableArray)
    metadata: ColumnMetadata | None = None
    marks = []
    ids: dict[Any, int] = {}
    rows = 0
    is_sparse = False
    has_frames = False
    gpu = None
    targets: tuple[str, ...] = ()
    for batch in _read(batches):
        matrix, names = batch.matrix, batch.matrix.names
        own = ColumnMetadata(
            matrix.values.shape[1], tuple(names) if names else None, matrix.encodings or {}
        )
        if metadata:
            batch.check_like(buffers, gpu)
        metadata = metadata.united(own, "batches") if metadata else own
        gpu = matrix.device_index
        targets = targets or batch.target_names
        if batch.target_names not in ((), targets):
            raise InputError(f"The label of batch {batch.number} has other columns than {targets}.")
        for name, values in batch.fields.items():
            buffers[name].add(_id_numbers(values, ids) if name == "qid" else values)
        marks.append(batch.mark())
        rows += len(matrix.values)
        limits.ROWS.check(rows)
        is_sparse |= isinstance(matrix.values, SparseMatrix)
        has_frames |= matrix.encodings is not None
    if metadata is None:
        raise InputError("The data is empty: there is no batch with rows.")
    stream = Stream(
        BatchReader(batches, marks, metadata.encodings), (rows, metadata.width), is_sparse
    )
    fields: dict[str, Any] = {name: buffer.array() for name, buffer in buffers.items()}
    if targets:
        fields["label"] = NamedTargets(fields["label"], targets)
    if ids:
        fields["qid"] = np.array(list(ids))[fields["qid"].astype(np.intp)]
    return Matrix(stream, names, gpu, metadata.encodings if has_frames else None), fields


@dataclass(frozen=True)
class _Batch:
    number: int
    matrix: Matrix
    fields: dict[str, HostArray]
    target_names: tuple[str, ...]

    def mark(self) -> int:
        """A checksum of the shape, the categories, the fields, and rows from all over the batch."""
        matrix = self.matrix
        (rows, width) = self.matrix.values.shape
        chosen = stratified(rows, max(MARKED_ROWS, MARKED_VALUES // width), seed=0)
        values = host_values(rows_of(matrix, chosen))
        arrays = [values] if isinstance(values, np.ndarray) else [values.indices, values.values]
        mark = zlib.crc32(ascii((rows, width, matrix.names, matrix.encodings)).encode())
        for array in (*arrays, *(self.fields[name] for name in sorted(self.fields))):
            mark = zlib.crc32(array.tobytes(), mark)
        return mark

    def check_like(self, buffers: dict[str, GrowableArray], gpu: int | None) -> None:
        """Compare it with the batches before it."""
        if self.matrix.device_index != gpu:
            raise InputError("The batches must all be on the host, or all on one GPU.")
        for name in sorted(self.fields.keys() ^ buffers.keys()):
            raise InputError(f"Only some of the batches have a {name}: see batch {self.number}.")
        for name, values in self.fields.items():
            if values.shape[1:] != buffers[name].row_shape:
                raise InputError(f"The {name} of batch {self.number} has another width.")

    def check_kinds(self, encodings: ColumnEncodings) -> None:
        """A frame's column may lack the table's encoding only if it has nothing but nulls."""
        matrix, values = self.matrix, self.matrix.values
        for at in (
            encodings.keys() - (encodings if matrix.encodings is None else matrix.encodings).keys()
        ):
            with array_module(matrix.device_index):
                column = values.arrays[at] if isinstance(values, Columns) else values[:, at]
                if (column == column).any():
                    raise InputError(
                        f"Column {matrix.names[at] if matrix.names else at!r} has numbers in batch "
                        f"{self.number}, and {encodings[at].kind} in another."
                    )


@dataclass(frozen=True)
class BatchReader:
    """Reads the batches once more."""

    batches: Batches
    marks: list[int]
    encodings: ColumnEncodings

    def __call__(self) -> Iterator[Matrix]:
        for batch, mark in zip_longest(_read(self.batches), self.marks):
            if batch is None or batch.mark() != mark:
                change = f"batch {batch.number} is not what it was" if batch else "it ended early"
                raise InputError(
                    f"The data changed since it was first read: {change}. It must give the same "
                    "rows in the same order each time, without shuffling."
                )
            batch.check_kinds(self.encodings)
            yield batch.matrix


def _read(batches: Batches) -> Iterator[_Batch]:
    """Those that have rows."""
    for number, given in enumerate(batches):
        with _naming(number):
            matrix = as_matrix(given.pop("data"))
            if not (rows := len(matrix.values)):
                continue
            if not matrix.values.shape[1]:
                raise InputError("It has no columns.")
            fields = {name: _field(name, values, rows) for name, values in given.items()}
        yield _Batch(number, matrix, fields, target_names(given.get("label")))


def _id_numbers(qid: HostArray, known: dict[Any, int]) -> HostArray:
    """A buffer holds only floats, so ids wait there as their places in `known`."""
    distinct, places = np.unique(qid, return_inverse=True)
    return np.array([known.setdefault(one, len(known)) for one in distinct.tolist()])[places]


def _field(name: str, given: Any, rows: int) -> HostArray:
    fields = Fields(rows)
    fields.set(name, given)
    values = fields.get(name)
    assert values is not None
    if name != "group":
        check_length(values, name, rows)
    return values


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Batch {number}: {error}") from error
