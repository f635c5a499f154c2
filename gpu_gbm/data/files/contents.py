"""What a data file and its side files hold, ready for a Dataset or for prediction."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_gbm import devices, log
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.files import offsets
from gpu_gbm.data.files.any_width import expected_in
from gpu_gbm.data.files.censoring import bound_fields
from gpu_gbm.data.files.column_roles import BY_NAME, ignored_positions, label_position, position_for
from gpu_gbm.data.files.csv_fields import Typed, as_codes, plain_numbers, relabelled
from gpu_gbm.data.files.features import FIELD_PARAMETERS, Expected, Features, Settings
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.parquet import ParquetTable, batches_of
from gpu_gbm.data.files.table import FileTable, is_text_type
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import IGNORED, NUMBERS, ColumnEncoding, ColumnEncodings
from gpu_gbm.model.schema import ABSENT, Schema, plain_name
from gpu_gbm.parsing.columns import holds_values
from gpu_gbm.parsing.errors import UnreadableColumnsError
from gpu_gbm.utils.growable_array import GrowableArray

SIDE_FILES = {"weight": "weight", "group": "query", "init_score": "init", "position": "position"}


def training_features(file: FileTable | LibSvm, settings: Settings, keep_ignored: bool) -> Features:
    """`keep_ignored` leaves an empty feature for each, so that the numbers are LightGBM's."""
    if isinstance(file, LibSvm):
        return Features(file.features, named=False, label_index=0)
    file_table = file
    label = label_position(file, settings)
    ignored = ignored_positions(file, settings)
    left_out = {
        label,
        *file_table.index,
        *(() if keep_ignored or not file_table.names else ignored),
    }
    positions = [position for position in range(file_table.width) if position not in left_out]
    if ignored.issuperset(positions):
        raise InputError(
            f"{file_table.path} has no column for a feature. Columns must be set apart by commas, "
            "semicolons, tabs or bars."
        )
    header = file_table.names or [""] * file_table.width
    names = [header[position] or f"Column_{at}" for at, position in enumerate(positions)]
    used = {feature: at for feature, at in enumerate(positions) if at not in ignored}
    for feature in used if file_table.names else ():
        file_table.find(names[feature])  # refuses a name that is used twice
    chosen = set(settings.get("categorical_feature", ()))
    declared = {feature for feature in used if not chosen.isdisjoint((feature, names[feature]))}

    if file_table.is_text:
        table, encodings = _inferred(file_table, used, names, declared)
    else:
        table = _selected(file_table, used, names)
        encodings = {}
        for feature in declared:
            table = _with_categories(table, feature)
    encodings = {**encodings, **dict.fromkeys(range(len(names)) - used.keys(), IGNORED)}
    # A model with names needs no place for a label that was first, which is LightGBM's default.
    is_placed = file_table.names is None or settings.get("label_column")
    label_index = sum(position < label for position in positions) if is_placed else None
    return Features(table, file_table.names is not None, encodings, label_index)


def matched_features(file: FileTable | LibSvm, settings: Settings, expected: Expected) -> Features:
    """Just the `expected` features, in their order, each read as what it was in training."""
    if settings.get("predict_disable_shape_check"):
        expected = expected_in(file, expected)
    schema = expected.schema
    width = len(schema.names)
    if isinstance(file, LibSvm):
        if file.features.shape[1] > width:
            log.warning(f"{file.path}: left out the features from {width} on, which are new.")
        file.features.resize(len(file.label), width)
        return Features(file.features, named=False, label_index=0)
    file_table = file
    by_name = schema.named and file.names is not None
    positions = (
        _by_name(file_table, expected) if by_name else _by_place(file_table, settings, schema)
    )
    used = {feature: at for feature, at in positions.items() if feature not in expected.unused}

    def read(feature: int) -> Typed:
        trained = schema.encodings.get(feature, NUMBERS)
        fields = file_table.table[used[feature]]
        if trained.has_text_labels:
            return fields if trained.inferred else relabelled(fields, trained), NUMBERS
        return file_table.values(used[feature], NUMBERS if trained.has_labels else trained) or (
            fields,
            NUMBERS,
        )

    if file_table.is_text:
        usual = ("", file_table.decimal)
        special = {
            at for at, own in schema.encodings.items() if own != NUMBERS or own.decimal not in usual
        }
        table, encodings = _typed(file_table, used, schema.names, special, read)
    else:
        table = _selected(file_table, used, schema.names)
        encodings = {}
    for feature in used.keys() & schema.encodings.keys():
        _warn_of_new(table, feature, schema.encodings[feature], file_table.describe(used[feature]))
    encodings = {**encodings, **dict.fromkeys(schema.ignored, IGNORED)}
    return Features(table, schema.named, encodings, schema.label_index)


def label_numbers(file: FileTable | LibSvm, settings: Settings) -> HostArray:
    if isinstance(file, LibSvm):
        return file.label
    return _numbers(file, label_position(file, settings))


def as_floats(column: pa.ChunkedArray, where: str) -> HostArray:
    kind = column.type
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if not any(test(kind) for test in tests):
        raise InputError(f"{where} must hold numbers, but starts with {str(column[0])!r}.")
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def other_fields(file: FileTable | LibSvm, settings: Settings) -> dict[str, HostArray]:
    """A Dataset's fields other than the label. A column wins over a side file."""
    fields = offsets.for_training(file, settings)
    if isinstance(file, LibSvm):
        for name in ("ignore_column", *FIELD_PARAMETERS):
            if settings.get(name):
                raise InputError(f"{name} does not apply to {file.path}, which is LibSVM.")
        if len(file.query_ids):
            fields |= _queries(pa.chunked_array([file.query_ids]), f"{file.path}: qid")
    else:
        if (weight := position_for(file, settings, "weight_column")) is not None:
            fields["weight"] = _numbers(file, weight)
        if (group := position_for(file, settings, "group_column")) is not None:
            fields |= _queries(_ids(file.table[group]), file.describe(group))
        fields |= bound_fields(file, settings, _numbers)
    for field, path in side_files(file.path).items():
        if field not in fields and not (field == "group" and "qid" in fields):
            log.info(f"Reading the {field} from {path}")
            fields[field] = _positions(path) if field == "position" else _side_file(path)
    return fields


def has_queries(file: FileTable | LibSvm, settings: Settings) -> bool:
    inside = len(file.query_ids) if isinstance(file, LibSvm) else settings.get("group_column")
    return bool(inside) or "group" in side_files(file.path)


def side_files(path: Path) -> dict[str, Path]:
    paths = {field: Path(f"{path}.{suffix}") for field, suffix in SIDE_FILES.items()}
    return {field: path for field, path in paths.items() if path.is_file()}


def _numbers(file_table: FileTable, position: int) -> HostArray:
    buffer = GrowableArray()
    for piece in file_table.numbers(position):
        buffer.add(as_floats(piece, file_table.describe(position)))
    return buffer.array()


def _warn_of_new(
    table: pa.Table | ParquetTable, feature: int, trained: ColumnEncoding, where: str
) -> None:
    """Not if labels were pruned, for then a new one cannot be told from one that no split names."""
    known = [label for label in trained.labels if isinstance(label, str)]
    if not known or trained.pruned or not is_text_type(table.schema[feature].type):
        return
    if trained.inferred and holds_values(known):
        return
    example = None
    count = 0
    for batch in batches_of(table.select([feature])):
        for value, rows in (own.values() for own in pc.value_counts(batch[0]).to_pylist()):
            if value and trained.known_label(value) is None:
                example = example or value
                count = count + rows
    if count:
        log.warning(
            f"{where} has categories that training did not see, such as {example!r}, in {count} "
            f"of {len(table)} rows."
        )


def _ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column) if column.type == pa.string() else column


def _positions(path: Path) -> HostArray:
    """As in LightGBM, they may be any words, each of which is a position."""
    try:
        return _side_file(path)
    except InputError:
        words = list(filter(None, map(bytes.strip, path.read_bytes().splitlines())))
        return np.unique(words, return_inverse=True)[1]


def _side_file(path: Path) -> HostArray:
    try:
        with warnings.catch_warnings(action="error"):  # of an empty file
            values = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (UserWarning, ValueError) as error:
        raise InputError(f"{path} must hold only numbers, a row on each line: {error}") from error
    return values[:, 0] if values.shape[1] == 1 else values


def _queries(ids: pa.ChunkedArray, where: str) -> dict[str, HostArray]:
    """The `group` if each query's rows lie together, and otherwise the `qid`."""
    if ids.null_count:
        raise InputError(f"{where} is empty in row {pc.index(ids.is_null(), True).as_py() + 1}.")
    runs = np.asarray(pc.index_in(ids, pc.unique(ids)).to_numpy())  # numbered as they first appear
    return {"qid": ids.to_numpy()} if np.any(runs[1:] < runs[:-1]) else {"group": np.bincount(runs)}


def _by_name(file_table: FileTable, expected: Expected) -> dict[int, int]:
    plain = {
        plain_name(name): name for name in file_table.names or ()
    }  # as LightGBM's models have them
    names, own = expected.schema.names, expected.schema.column_names
    if own and tuple(file_table.names or ()) != names and all(map(file_table.has, own)):
        names = own
    return {
        feature: file_table.find(name if file_table.has(name) else plain.get(name, name))
        for feature, name in enumerate(names)
        if feature not in expected.unused
    }


def _by_place(file_table: FileTable, settings: Settings, schema: Schema) -> dict[int, int]:
    """As in LightGBM, one column too many is the label, but only if its place is known."""
    positions = [at for at in range(file_table.width) if at not in file_table.index]
    width = len(schema.names)
    choice = settings.get("label_column", "")
    if len(positions) == width + 1:
        if choice and (file_table.names or not choice.startswith(BY_NAME)):
            positions.remove(label_position(file_table, settings))
        elif schema.label_index is not None and not (choice or file_table.names):
            del positions[schema.label_index]
        else:
            example = BY_NAME + file_table.names[-1] if file_table.names else 0
            raise InputError(
                f"The model has {width} features, but {file_table.path} has {width + 1} "
                f"columns. If one is the label, say which, as in label_column={example}."
            )
    elif len(positions) not in (width, width - len(schema.ignored)):
        raise InputError(
            f"The model has {width} features, but {file_table.path} has {len(positions)} "
            "columns, and there are no names to match them by."
        )
    located = enumerate(schema.locate(None, len(positions)).tolist())
    return {feature: positions[at] for feature, at in located if at != ABSENT}


def _inferred(
    file_table: FileTable,
    positions: Mapping[int, int],
    names: Sequence[str],
    declared: Collection[int],
) -> tuple[pa.Table, ColumnEncodings]:
    """A text file's columns as what they turn out to hold. Categories stay text."""

    def read(feature: int) -> Typed:
        fields = file_table.table[positions[feature]]
        if feature in declared:
            return as_codes(fields) or fields, NUMBERS
        return file_table.values(positions[feature]) or (fields, NUMBERS)

    try:
        table, encodings = _typed(file_table, positions, names, declared, read)
    except UnreadableColumnsError as error:
        listed = BY_NAME * bool(file_table.names) + ",".join(map(str, error.columns))
        raise error.advising(f"ignore_column={listed}", f"categorical_feature={listed}") from None
    if texts := [field.name for field in table.schema if field.type == pa.string()]:
        log.info(f"{file_table.path}: read as categories: {', '.join(texts)}")
    for feature in positions.keys() - declared if file_table.decimal_to_store else ():
        own = encodings.get(feature, NUMBERS)
        if own == NUMBERS and table.schema[feature].type == pa.float64():
            encodings[feature] = replace(own, decimal=own.decimal or file_table.decimal_to_store)
    return table, encodings


def _typed(
    file_table: FileTable,
    positions: Mapping[int, int],
    names: Sequence[str],
    special: Collection[int],
    read: Callable[[int], Typed],
) -> tuple[pa.Table, dict[int, ColumnEncoding]]:
    """A text file's column for each of `names`, empty for a feature without one of `positions`.

    Those that are `special`, or more than plain numbers, are left to `read`.
    """
    usual = [feature for feature in positions if feature not in special]
    numbers = plain_numbers(
        [file_table.table[positions[feature]] for feature in usual], file_table.decimal
    )
    columns = {at: own for at, own in zip(usual, numbers, strict=True) if own is not None}
    encodings = {}
    problems = {}
    with ThreadPoolExecutor(devices.usable_cores()) as pool:
        jobs = {
            feature: pool.submit(read, feature) for feature in positions if feature not in columns
        }
    for feature, job in jobs.items():
        try:
            columns[feature], encodings[feature] = job.result()
        except InputError as error:
            problems[names[feature] if file_table.names else feature] = str(error)
    if problems:
        raise UnreadableColumnsError.listing(problems)
    blank = pa.nulls(len(file_table.table), pa.float32())
    table = pa.table([columns.get(at, blank) for at in range(len(names))], names=list(names))
    return table, {at: own for at, own in encodings.items() if not own.is_default}


def _selected(
    file_table: FileTable, positions: Mapping[int, int], names: Sequence[str]
) -> pa.Table | ParquetTable:
    """The same of a Parquet file, whose columns are read as a frame's are."""
    chosen = list(map(positions.get, range(len(names))))
    if isinstance(file_table.table, ParquetTable):
        return file_table.table.select(chosen, names)
    blank = pa.nulls(len(file_table.table), pa.float32())
    return pa.table(
        [blank if at is None else file_table.table[at] for at in chosen], names=list(names)
    )


def _with_categories(table: pa.Table | ParquetTable, feature: int) -> pa.Table | ParquetTable:
    """Parquet stores a categorical of numbers as numbers, which may be no codes, such as 1.5."""
    kind = table.schema[feature].type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return table
    if all(as_codes(pc.unique(own[0])) for own in batches_of(table.select([feature]))):
        return table
    if isinstance(table, ParquetTable):
        return table.with_categories(feature)
    return table.set_column(feature, table.schema[feature].name, table[feature].dictionary_encode())
