"""The file of `Dataset.save_binary`: a NumPy archive of values before binning, and a JSON entry.

The archive's checksums show damage, and what it yields is checked like any other input.
"""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.sparse import SparseMatrix
from gpu_gbm.data.column_names import checked_names
from gpu_gbm.data.fields import NAMES
from gpu_gbm.data.inputs.columnar import Columns
from gpu_gbm.data.inputs.matrix import Matrix, as_matrix, as_numbers, on_host
from gpu_gbm.data.targets import NamedTargets
from gpu_gbm.errors import InputError
from gpu_gbm.model.reader import encodings_from_json
from gpu_gbm.model.writer import encodings_as_json
from gpu_gbm.params import Params
from gpu_gbm.params.learning import Binning
from gpu_gbm.utils.atomic_write import replacing

VERSION = 2  # it added to each column's encoding, so format 1 reads as it is
_FIRST_NAME_AT = 30  # in a zip file
_BINNING = {field.name for field in dataclasses.fields(Binning)}


def save(
    path: str | os.PathLike[str],
    matrix: Matrix,
    fields: Mapping[str, HostArray | None],
    params: Params,
    categorical: HostArray,
    target_names: tuple[str, ...] = (),
) -> None:
    """`categorical` marks the columns that the user listed."""
    values = on_host(matrix.values, matrix.device_index)
    arrays = {}
    if isinstance(values, SparseMatrix):
        form = "csr" if values.by_row else "csc"
        arrays = {"values": values.values, "indices": values.indices, "starts": values.starts}
    elif isinstance(values, Columns):
        form = "columns"
        arrays = {f"column_{at}": array for at, array in enumerate(values.arrays)}
    else:
        form = "dense"
        arrays = {"values": values}
    about = {
        "format": VERSION,
        "form": form,
        "shape": values.shape,
        "names": matrix.names,
        "target_names": target_names,
        "codings": None if matrix.encodings is None else encodings_as_json(matrix.encodings),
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
        arrays: dict[str, Any] = _arrays(path)
        about = json.loads(arrays["about"].item())
        if about["format"] <= VERSION:
            if names := about.get("target_names"):
                arrays["label"] = NamedTargets(arrays["label"], list(names))
            return {
                "data": _matrix(about, arrays),
                "categorical_feature": list(about["categorical"]) or "auto",
                "params": {name: about["params"][name] for name in _BINNING & {*about["params"]}},
                **{name: arrays[name] for name in NAMES if name in arrays},
            }
    except MemoryError:
        raise
    except Exception as error:  # zipfile, NumPy and SciPy raise a dozen kinds, with no common base
        raise InputError(f"{path} is damaged ({error}). Save the Dataset again.") from error
    raise InputError(f"{path} has format {about['format']}, which needs a newer gpu_gbm.")


def _arrays(path: Path) -> dict[str, HostArray]:
    """No size that the file claims is believed beyond the bytes that it has."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        is_packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if is_packed or sum(member.file_size for member in members) > path.stat().st_size:
            raise ValueError("it claims more bytes than it has")
        return {member.filename.removesuffix(".npy"): _array(archive, member) for member in members}


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> HostArray:
    with archive.open(member) as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        size = math.prod(shape) * dtype.itemsize
        if size != member.file_size - file.tell() or (not size and shape != (0,)):
            raise ValueError(f"{member.filename} does not have the size that it claims")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _matrix(about: Mapping[str, Any], archive: Mapping[str, HostArray]) -> Matrix:
    form = about["form"]
    (rows, width) = about["shape"]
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

    if values.shape != (rows, width):
        raise ValueError("its values do not have its shape")
    names = None if about["names"] is None else list(checked_names(about["names"], width))
    if about["codings"] is None:
        return Matrix(values, names, None)
    encodings = encodings_from_json(about["codings"], width if form == "columns" else 0)
    for at, encoding in encodings.items():
        codes = values.arrays[at]
        if encoding.has_labels and np.any((codes < 0) | (codes >= len(encoding.labels))):
            raise ValueError(f"column {at} has a category without a label")
    return Matrix(values, names, None, encodings)
