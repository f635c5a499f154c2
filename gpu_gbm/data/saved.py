"""The file of `Dataset.save_binary`: a NumPy archive of values before binning, and a JSON entry.

The archive's checksums show damage, and what it yields is checked like any other input.
"""

import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.by_column import Columns
from gpu_gbm.data.fields import NAMES
from gpu_gbm.data.inputs import Matrix, as_matrix, as_numbers, on_host
from gpu_gbm.errors import InputError
from gpu_gbm.model.reader import codings_from_json
from gpu_gbm.model.writer import codings_as_json, replacing
from gpu_gbm.params import Params
from gpu_gbm.params.learning import Binning

VERSION = 1
_FIRST_NAME_AT = 30  # in a zip file
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError)


def save(
    path: str | os.PathLike[str],
    matrix: Matrix,
    fields: Mapping[str, HostArray | None],
    params: Params,
    categorical: HostArray,
) -> None:
    """`categorical` marks the columns that the user listed."""
    values, arrays = on_host(matrix.values, matrix.device_index), {}
    if isinstance(values, SparseMatrix):
        form = "csr" if values.by_row else "csc"
        arrays = {"values": values.values, "indices": values.indices, "starts": values.starts}
    elif isinstance(values, Columns):
        form, arrays = "columns", {f"column_{at}": array for at, array in enumerate(values.arrays)}
    else:
        form, arrays = "dense", {"values": values}
    about = {
        "format": VERSION,
        "form": form,
        "shape": values.shape,
        "names": matrix.names,
        "codings": None if matrix.codings is None else codings_as_json(matrix.codings),
        "categorical": np.flatnonzero(categorical).tolist(),
        "params": {
            field.name: value
            for field in dataclasses.fields(Binning)
            if (value := getattr(params, field.name)) != field.default
            and field.name != "categorical_feature"
        },
    }
    arrays |= {name: field for name, field in fields.items() if field is not None}
    with replacing(path) as file:
        np.savez(file, about=json.dumps(about), **arrays)


def is_saved(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and start.startswith(b"about.npy", _FIRST_NAME_AT)


def load(path: Path) -> dict[str, Any]:
    """The arguments for a Dataset."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            about = json.loads(archive["about"].item())
            if about["format"] <= VERSION:
                return {
                    "data": _matrix(about, archive),
                    "categorical_feature": list(about["categorical"]) or "auto",
                    "params": dict(about["params"]),
                    **{name: archive[name] for name in NAMES if name in archive},
                }
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged ({error}). Save the Dataset again.") from error
    raise InputError(f"{path} has format {about['format']}, which needs a newer gpu_gbm.")


def _matrix(about: Mapping[str, Any], archive: Mapping[str, HostArray]) -> Matrix:
    form, (rows, width) = about["form"], about["shape"]
    if form == "columns":
        arrays = [as_numbers(archive[f"column_{at}"], "data")[0] for at in range(width)]
        if any(array.shape != (rows,) for array in arrays):
            raise ValueError("its columns differ in length")
        values: Any = Columns(arrays)
    elif form == "dense":
        values = as_matrix(archive["values"]).values
    else:
        from scipy import sparse

        kind = {"csr": sparse.csr_array, "csc": sparse.csc_array}[form]
        parts = archive["values"], archive["indices"], archive["starts"]
        values = as_matrix(kind(parts, shape=(rows, width))).values

    if about["codings"] is None:
        return Matrix(values, about["names"], None)
    codings = codings_from_json(about["codings"], width if form == "columns" else 0)
    for at, coding in codings.items():
        codes = values.arrays[at]
        if coding.has_labels and np.any((codes < 0) | (codes >= len(coding.labels))):
            raise ValueError(f"column {at} has a category without a label")
    return Matrix(values, about["names"], None, codings)
