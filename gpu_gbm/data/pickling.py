"""What a pickled Dataset holds: built-in values, host arrays, and the objects that the user gave.

It names no private class, so those are free to move. Changing a key needs a new `VERSION`.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from gpu_gbm.backend.binning.binned import BinnedData
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data import legacy_state
from gpu_gbm.data.batch_reader import BatchReader, scan
from gpu_gbm.data.batches import Batches
from gpu_gbm.data.binning.bundling import Storage
from gpu_gbm.data.binning.cache import BinnedCache
from gpu_gbm.data.binning.find_bins import BinParams
from gpu_gbm.data.construct import LoadedData
from gpu_gbm.data.fields import Fields
from gpu_gbm.data.files.load import is_path
from gpu_gbm.data.inputs.columnar import Columns
from gpu_gbm.data.inputs.matrix import Matrix, dense, on_host
from gpu_gbm.data.inputs.sparse import Unread
from gpu_gbm.data.inputs.stream import Stream
from gpu_gbm.data.source import DataSource
from gpu_gbm.data.table import Bins
from gpu_gbm.data.targets import NamedTargets
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import ColumnEncoding, ColumnEncodings, Kind

VERSION = 2  # version 1 had no number; `legacy_state` reads it

type State = dict[str, Any]

# The keys of the state that are attributes of the same name, of a Dataset and of its source.
_OF_DATASET = "params", "free_raw_data", "categorical_feature", "reference", "used_indices"
_OF_SOURCE = "columns", "names", "column_names", "label_index"
_VECTORS = "label", "weight", "init_score", "label_upper_bound"


def state_of(attributes: Mapping[str, Any]) -> State:
    """From the `vars` of a Dataset whose file, if it has one, has been read."""
    rest = dict(attributes)
    loaded: LoadedData = rest.pop("_data")
    source = loaded.source
    state: State = {"format": VERSION, "read_with": rest.pop("_read_with")}
    state |= {name: rest.pop(name) for name in _OF_DATASET}
    state |= {name: getattr(source, name) for name in _OF_SOURCE}
    state |= _row_fields_state(loaded.fields)
    state["codings"] = _encodings_state(source.encodings)
    cached = loaded.cached
    state["binned"] = _binned_state(cached.on_host()) if cached else None
    data = source.data
    matrix = source.matrix
    state["matrix"] = _matrix_state(matrix, is_path(data)) if matrix else None
    # The matrix replaces data on a GPU, and an array that it would only repeat.
    if not matrix or not (state["matrix"]["form"] == "dense" or _is_on_gpu(matrix)):
        state["data"] = data
    return state | {"attributes": rest}  # those that the user or a subclass added


def attributes_of(state: State) -> dict[str, Any]:
    """The inverse of `state_of`."""
    if "_rows" in state:
        state = legacy_state.migrated(state)
    if state["format"] > VERSION:
        raise InputError(f"This Dataset has format {state['format']}, which needs a newer gpu_gbm.")
    source = DataSource(**{name: state[name] for name in _OF_SOURCE if name in state})
    source.encodings = _encodings(state["codings"])
    if state["matrix"]:
        source.matrix = _matrix(state["matrix"])
    source.data = dense(source.matrix) if source.matrix and "data" not in state else state["data"]
    cached = _binned(state["binned"]) if state["binned"] else None
    return {
        "_data": LoadedData(source, _row_fields(state), cached),
        "_read_with": state.get("read_with"),
        **{name: state[name] for name in _OF_DATASET},
        **state["attributes"],
    }


def _row_fields_state(own: Fields) -> State:
    vectors = {name: getattr(own, name) for name in _VECTORS}
    return {name: vector.on_host() if vector else None for name, vector in vectors.items()} | {
        "rows": own.rows,
        "target_names": own.target_names,
        "query_starts": own.group.starts if own.group else None,
        "position": own.position.values if own.position else None,
        "qid": own.get("qid"),
    }


def _row_fields(state: State) -> Fields:
    own = Fields(state["rows"])
    for name in *_VECTORS, "position":
        own.set(name, state.get(name))
    if names := state.get("target_names"):
        own.set("label", NamedTargets(state["label"], names))
    own.set("qid", state.get("qid"))
    if state["query_starts"] is not None:
        own.set("group", np.diff(state["query_starts"]))
    return own


def _as_dict(record: Any) -> Any:
    """A dataclass as a dict that shares its arrays, or None for None."""
    if record is None:
        return None
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _is_on_gpu(matrix: Matrix) -> bool:
    return matrix.device_index is not None and not isinstance(matrix.values, Stream)


def _encodings_state(encodings: ColumnEncodings) -> dict[int, State]:
    return {at: _as_dict(own) | {"kind": own.kind.value} for at, own in encodings.items()}


def _encodings(state: Mapping[int, State]) -> ColumnEncodings:
    return {
        at: ColumnEncoding(**dict[str, Any](own, kind=Kind(own["kind"])))
        for at, own in state.items()
    }


def _matrix_state(matrix: Matrix, from_parquet: bool) -> State:
    values = matrix.values
    if isinstance(values, Unread):
        values = values.on_host()
    elif not isinstance(values, Stream):
        values = on_host(values, matrix.device_index)
    held: State
    if isinstance(values, np.ndarray):
        held = {"form": "dense", "values": values}
    elif isinstance(values, Columns):
        held = {"form": "columns", "values": list(values.arrays)}
    elif isinstance(values, SparseMatrix):
        held = {"form": "sparse", "values": _as_dict(values)}
    else:
        source = values.read.batches.source
        held = {
            "form": "parquet" if from_parquet else "batches",
            "values": _as_dict(source) if from_parquet else source,
            "shape": values.shape,
            "is_sparse": values.is_sparse,
            "marks": values.read.marks,
        }
    encodings = None if matrix.encodings is None else _encodings_state(matrix.encodings)
    return held | {"names": matrix.names, "codings": encodings}


def _matrix(state: State) -> Matrix:
    encodings = None if state["codings"] is None else _encodings(state["codings"])
    values = state["values"]
    match state["form"]:
        case "columns":
            values = Columns(values)
        case "sparse":
            values = SparseMatrix(**values)
        case "parquet":
            from gpu_gbm.data.files.parquet import ParquetTable

            values = _stream(Batches(ParquetTable(**values)), state, encodings or {})
        case "batches":
            values = _stream(Batches(values), state, encodings or {})
    return Matrix(values, state["names"], None, encodings)


def _stream(batches: Batches, state: State, encodings: ColumnEncodings) -> Stream:
    """Without the batches' checksums, it reads them once to get new ones."""
    if state["marks"] is not None:
        reader = BatchReader(batches, state["marks"], encodings)
        return Stream(reader, state["shape"], state["is_sparse"])
    stream: Stream = scan(batches)[0].values
    if stream.shape != state["shape"]:
        raise InputError("The data changed since the Dataset was pickled: it has another shape.")
    return stream


def _binned_state(cached: BinnedCache) -> State:
    return {
        "data": cached.data.stored(),
        "bins": _record_state(cached.bins),
        "sources": cached.sources,
        "storage": _as_dict(cached.storage),
        "recipe": _record_state(cached.bin_params) if cached.bin_params else None,
    }


def _binned(state: State) -> BinnedCache:
    return BinnedCache(
        BinnedData.from_stored(state["data"]),
        Bins(**_with_encodings(state["bins"])),
        state["sources"],
        Storage(**state["storage"]) if state["storage"] else None,
        BinParams(**_with_encodings(state["recipe"])) if state["recipe"] else None,
    )


def _record_state(record: Bins | BinParams) -> State:
    state = _as_dict(record)
    state["codings"] = _encodings_state(state.pop("encodings"))
    return dict(state)


def _with_encodings(state: State) -> State:
    """The arguments for the record that `_record_state` stored."""
    arguments = dict(state)
    arguments["encodings"] = _encodings(arguments.pop("codings"))
    return arguments
