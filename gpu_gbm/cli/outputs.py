"""What the command prints and writes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.files.contents import side_files
from gpu_gbm.model.writer import replacing

TOP_FEATURES = 10
_FORMULA = r"^\s*[-+=@]|^[\t\r]"  # how a cell starts that a spreadsheet would run
_SIGNED_NUMBER = r"^[-+]\d+(\.\d+)?$"


def check_output(path: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse, before the work starts, a file that cannot be written or that the work reads."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    for source in filter(None, inputs):
        for file in (source, *side_files(source).values()):
            if path.exists() and file.exists() and path.samefile(file):
                raise InputError(f"{path} is an input, so it cannot be the output too.")


def write_table(columns: Sequence[tuple[str, Any]], path: Path | None) -> None:
    """Parquet or TSV if the extension says so, and otherwise CSV. No path prints it."""
    names, arrays = zip(*columns, strict=True)
    table = pa.table(list(arrays), names=list(names))
    if path is None:
        sys.stdout.flush()
        _write_text(table, sys.stdout.buffer, ",")
        return
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            parquet.write_table(table, file)
        else:
            _write_text(table, file, "\t" if path.suffix.lower() == ".tsv" else ",")


def print_scores(title: str, scores: Mapping[str, float]) -> None:
    listed = ", ".join(f"{name} {value:.5g}" for name, value in scores.items())
    print(f"{title}: {listed or 'no metric is set'}")


def print_features(title: str, names: Sequence[str], sizes: HostArray, most: int | None) -> None:
    """The features from the largest down, each with its share of the sum of `sizes`."""
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)][:most].tolist()
    print(f"{title}:" if order else f"{title}: none, because the model has no split")
    shown = [printable(names[feature]) for feature in order]
    width = max(map(len, shown), default=0)
    for name, size in zip(shown, sizes[order], strict=True):
        bar = "#" * round(30 * size / sizes.max())
        print(f"  {name:<{width}} {size / sizes.sum():6.1%} {bar}".rstrip())


def printable(value: object) -> str:
    """Text from a file must not move the terminal's cursor."""
    text = str(value)
    return text if text.isprintable() else repr(text)


def _write_text(table: pa.Table, file: BinaryIO, delimiter: str) -> None:
    names = _defused(pa.array(table.column_names)).to_pylist()
    try:
        safe = pa.table([_defused(column) for column in table.columns], names=names)
        csv.write_csv(safe, file, csv.WriteOptions(delimiter=delimiter))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"A column cannot be written as text ({error}). Use .parquet.") from error


def _defused(column: Any) -> Any:
    """An apostrophe makes a spreadsheet show the cell as text."""
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    text = column.cast(pa.string())
    runs = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _SIGNED_NUMBER)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
