"""Tells a data file's format by its content, and opens it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.files.delimited import first_lines
from gpu_gbm.files.sheet import Sheet

_PARQUET, _ZIP, _LIGHTGBM_BINARY = b"PAR1", b"PK\x03\x04", b"______LightGBM_Binary"
_LIBSVM_ROW = re.compile(r"\s*[-+.\deE]+([ \t]+(qid|\d+):[^\s:,;]+)+\s*(#.*)?")


@dataclass(frozen=True)
class LibSvm:
    path: Path
    features: Any  # SciPy CSR
    label: HostArray
    query_ids: HostArray  # empty if the file has none


def open_data(
    paths: Sequence[Path], header: bool | None, known_names: Collection[str] | None
) -> Sheet | LibSvm:
    """`header=None` leaves that to the first rows, and to the `known_names` of a model."""
    path, *others = paths
    if others or path.is_dir():
        return Sheet.from_parquet(paths)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device, and data must be in a file.")
    with path.open("rb") as file:
        start = file.read(len(_LIGHTGBM_BINARY))
    if start.startswith(_PARQUET):
        return Sheet.from_parquet(paths)
    if start.startswith(_ZIP):
        raise InputError(f"{path} is a workbook or another archive. Save it as CSV or Parquet.")
    if start == _LIGHTGBM_BINARY:
        raise InputError(f"{path} is in LightGBM's binary format. Use the data it was made from.")
    rows = (line for line in first_lines(path) if ":" in line and not line.startswith("#"))
    if _LIBSVM_ROW.fullmatch(next(rows, "").rstrip()):
        return _read_libsvm(path)
    return Sheet.from_text(path, header, known_names)


def _read_libsvm(path: Path) -> LibSvm:
    from sklearn.datasets import load_svmlight_file

    try:  # as in LightGBM, an index is the feature's number whether or not 0 is in use
        return LibSvm(path, *load_svmlight_file(str(path), zero_based=True, query_id=True))
    except (OverflowError, ValueError) as error:
        raise InputError(f"Cannot read {path} as LibSVM: {error}") from error
