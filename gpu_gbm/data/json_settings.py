"""Reads the JSON files that parameters name, with errors that say where the fault is."""

import json
import sys
from pathlib import Path
from typing import Any

from gpu_gbm.backend.collective import Communicator
from gpu_gbm.data.by_name import ColumnFinder
from gpu_gbm.errors import InputError
from gpu_gbm.params.hints import unknown


def read_json(parameter: str, path: str) -> Any:
    """The file may be in UTF-8, 16 or 32, with a byte order mark or without."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{parameter} {path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{parameter} {path} is not valid JSON: {error}.") from None


def require_keys(
    entry: Any, where: str, needed: tuple[str, ...], optional: tuple[str, ...] = ()
) -> None:
    """Other keys may hold comments, unless they look like a slip for one that is absent."""
    listed = " and ".join(map(repr, needed))
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be an object with {listed}.")
    absent = [key for key in (*needed, *optional) if key not in entry]
    for key in sorted(entry.keys() - {*needed, *optional}):
        if (hint := str(unknown("key", key, absent))).endswith("?"):
            raise InputError(f"{where}: {hint}")
    if not entry.keys() >= set(needed):
        raise InputError(f"{where} must have {listed}.")


def feature_of(entry: Any, where: str, columns: ColumnFinder) -> int:
    """The number of the column that `entry` gives, by number or by name."""
    feature = entry["feature"]
    if type(feature) is float and feature.is_integer():
        feature = int(feature)
    if type(feature) not in (int, str):
        raise InputError(
            f"{where} needs a column's number or name as its feature, not {feature!r}."
        )
    return columns.number(feature, where)


def finite_number(value: Any, where: str) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise InputError(f"{where} must be a finite number, not {value!r}.")
    return float(value)


def require_same_on_workers(parameter: str, contents: object, comm: Communicator) -> None:
    """Each worker reads its own copy of the file."""
    if any(other != contents for other in comm.allgather(contents)):
        raise InputError(f"The workers have different files under {parameter}.")
