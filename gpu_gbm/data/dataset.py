"""LightGBM's Dataset: a user's table, binned when it is first needed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, Self

import numpy as np

from gpu_gbm import devices, log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.workers import Workers
from gpu_gbm.data import saved
from gpu_gbm.data.batches import as_batches
from gpu_gbm.data.bins import Recipe, find_bins, max_bins
from gpu_gbm.data.bundling import Storage
from gpu_gbm.data.cache import Cached
from gpu_gbm.data.columns import categorical_mask, checked_names, column_numbers, default_names
from gpu_gbm.data.fields import NAMES, Fields, subset_rows
from gpu_gbm.data.from_file import FromFile, is_path
from gpu_gbm.data.inputs import Matrix, as_matrix, dense, is_frame, on_host
from gpu_gbm.data.joining import joined_names, side_by_side
from gpu_gbm.data.layout import StorageSummary, bin_counts
from gpu_gbm.data.matching import training_codings
from gpu_gbm.data.pooling import Heading
from gpu_gbm.data.sample import sample_rows
from gpu_gbm.data.scanning import scan
from gpu_gbm.data.shard import Shard
from gpu_gbm.data.sources import Source, coded_source
from gpu_gbm.data.storing import store, take_codes
from gpu_gbm.data.stream import Stream, in_memory, rows_of
from gpu_gbm.data.table import Bins, Table
from gpu_gbm.errors import InputError
from gpu_gbm.model.coding import Codings
from gpu_gbm.model.schema import Schema
from gpu_gbm.params import Params, canonical


class Dataset(Fields, FromFile):
    """Rows to train or validate on.

    `data` is a NumPy, CuPy or DLPack array, a SciPy or CuPy sparse matrix, a list of rows, a
    pandas, Polars, Arrow or cuDF frame, or a file's path. It may also come in parts, of which one
    at a time is in memory: as `Batches`, a `Sequence`, Parquet files, or a list of arrays.

    The data is not copied, and it is binned again whenever training asks for other bins. Only an
    explicit `free_raw_data=True` lets go of it after the first binning.
    """

    data: Any
    device_index: int | None  # the GPU that holds the input, if any
    _matrix: Matrix | None
    _codings: Codings

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Iterable[str] | str | None = "auto",
        categorical_feature: Iterable[int | str] | str | None = "auto",
        params: Mapping[str, Any] | None = None,
        free_raw_data: bool | None = None,
        position: Any = None,
    ) -> None:
        given = zip(NAMES, (label, weight, group, init_score, position), strict=True)
        fields = {name: values for name, values in given if values is not None}
        if is_path(data):
            self._defer(data, params, free_raw_data, fields | {"feature_name": feature_name})
            self.set_categorical_feature(categorical_feature).set_reference(reference)
            return
        batches = as_batches(data)
        matrix, found = scan(batches) if batches else (as_matrix(data), {})
        if 0 in matrix.values.shape:
            raise InputError(f"The data is empty: its shape is {matrix.values.shape}.")

        self._start(matrix.values.shape, params, free_raw_data)
        self.data, self._matrix, self.device_index = data, matrix, matrix.device_index
        self._codings = matrix.codings or {}
        self.set_feature_name(matrix.names if _is_auto(feature_name) else feature_name)
        self.set_categorical_feature(categorical_feature).set_reference(reference)
        for name, values in (found | fields).items():
            self.set_field(name, values)

    def _start(
        self, shape: tuple[int, int], params: Mapping[str, Any] | None, free_raw_data: bool | None
    ) -> None:
        super().__init__(shape[0])
        self.data = None
        self.params = dict(params or {})
        self.free_raw_data = free_raw_data
        self.device_index = None
        self.reference: Dataset | None = None
        self.used_indices: HostArray | None = None  # of a subset: its rows in `reference`
        self._columns = shape[1]
        self._matrix = None
        self._names: tuple[str, ...] | None = None
        self._codings = {}
        self._cached: Cached | None = None

    def construct(self) -> Self:
        """Bin now, and not when training starts."""
        self._constructed()
        return self

    def share(self, workers: Workers, row_ranges: HostArray | None) -> Self:
        """Make this one worker's part of a table. All of `workers` must then use theirs alike.

        `row_ranges` is [part, (first, end)]: where these rows lie in the whole, or None if every
        worker has them all. A worker without rows of a validation set passes no ranges, and a
        Dataset of any labelled row with the right columns, which then counts for nothing.
        """
        self._shard = Shard.of(workers, row_ranges, self._rows)
        self._cached = None
        return self

    def subset(self, used_indices: Any, params: Mapping[str, Any] | None = None) -> "Dataset":
        """Some rows, in ascending order. They share this Dataset's bins and copy its codes."""
        rows = subset_rows(used_indices, self._rows)
        part = Dataset.__new__(Dataset)
        part._start((len(rows), self._columns), self.params if params is None else params, None)
        part.reference, part.used_indices, part.device_index = self, rows, self.device_index
        part.set_feature_name(self._names).set_categorical_feature(self.categorical_feature)
        part._codings = self._codings
        part._take_fields(self, rows)
        return part

    def add_features_from(self, other: "Dataset") -> Self:
        """Append the columns of `other`, which keep their names, kinds and `max_bin`."""
        if not isinstance(other, Dataset):
            raise InputError(f"add_features_from takes a Dataset, not {type(other).__name__}.")
        if other._rows != self._rows:
            raise InputError(f"One Dataset has {self._rows} rows, and the other {other._rows}.")
        sides = [(side, side._parameters()) for side in (self, other)]
        categorical = np.concatenate([side._declared(params) for side, params in sides])
        max_bin = np.concatenate([max_bins(params, side._columns) for side, params in sides])
        raw = (in_memory(side.raw_matrix("add_features_from")) for side, _ in sides)
        data, matrix = side_by_side(*raw)
        if self._names or other._names:
            lists = (side._names or default_names(side._columns) for side, _ in sides)
            self._names = tuple(joined_names(*lists))

        self.data, self._matrix, self._columns = data, matrix, len(categorical)
        self._codings = matrix.codings or {}
        self.device_index, self._cached, self.used_indices = self._matrix.device_index, None, None
        self.params = canonical(self.params)
        self.params.pop("categorical_feature", None)
        if np.any(max_bin != sides[0][1].max_bin):
            self.params["max_bin_by_feature"] = max_bin.tolist()
        if self.reference and self.reference._columns != self._columns:
            self.reference = None
        return self.set_categorical_feature(np.flatnonzero(categorical).tolist() or "auto")

    def save_binary(self, filename: str | os.PathLike[str]) -> Self:
        """Write a file for `Dataset(filename)`, with the fields, names and binning parameters."""
        matrix, params = in_memory(self.raw_matrix("save_binary")), self._parameters()
        fields = {name: getattr(self, name) for name in NAMES}
        saved.save(filename, matrix, fields, params, self._declared(params))
        return self

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: Mapping[str, Any] | None = None,
        position: Any = None,
    ) -> "Dataset":
        """A validation Dataset with this one's bins."""
        shared: dict[str, Any] = {"params": params, "free_raw_data": self.free_raw_data}
        return Dataset(data, label, self, weight, group, init_score, position=position, **shared)

    def num_feature(self) -> int:
        return self._columns

    def feature_num_bin(self, feature: int | str) -> int:
        """How many bins a feature has, that of NaN included; 0 if it cannot be split."""
        counts = bin_counts(self._constructed().bins)
        count = counts[column_numbers([feature], len(counts), self._feature_names(), "feature")[0]]
        return int(count) if count > 1 else 0

    def storage(self) -> StorageSummary:
        """How many features went into how many columns, when the Dataset was last binned."""
        return StorageSummary.of(self._constructed().data.layout)

    def get_data(self) -> Any:
        """The data as it was given; of a subset, those rows of it."""
        if self.reference and self.used_indices is not None:
            whole = self.reference.get_data()
            if is_frame(whole):
                from gpu_gbm.data import frames

                return frames.rows_of(whole, self.used_indices)
            if hasattr(whole, "tocsr"):
                return whole.tocsr()[self.used_indices]
            return dense(in_memory(self.raw_matrix("get_data")))
        self.raw_matrix("get_data")
        return self.data

    def raw_matrix(self, purpose: str) -> Matrix:
        """The values before binning, for `purpose`, which an error names. A subset's are a copy."""
        if self.reference and self.used_indices is not None:
            return rows_of(self.reference.raw_matrix(purpose), self.used_indices)
        if self._matrix is None:
            raise InputError(f"{purpose} needs the raw data, which free_raw_data=True let go of.")
        return replace(self._matrix, names=list(self._names) if self._names else None)

    def get_params(self) -> dict[str, Any]:
        return dict(self.params)

    def get_ref_chain(self, ref_limit: int = 100) -> set["Dataset"]:
        """This Dataset, its reference, that one's reference, and so on."""
        return set(self._lineage()[:ref_limit])

    @property
    def named(self) -> bool:
        """Whether the feature names came from the user."""
        return self._feature_names() is not None

    def get_feature_name(self) -> list[str]:
        return list(self._feature_names() or default_names(self._columns))

    def set_feature_name(self, feature_name: Iterable[str] | str | None) -> Self:
        if feature_name is not None and not _is_auto(feature_name):
            self._names = checked_names(feature_name, self._columns)
        return self

    def set_categorical_feature(
        self, categorical_feature: Iterable[int | str] | str | None
    ) -> Self:
        """Columns of category codes, by number or name; "auto" leaves it to the parameters."""
        self.categorical_feature = categorical_feature
        return self

    def set_reference(self, reference: "Dataset | None") -> Self:
        """Use the bins of `reference`."""
        if not isinstance(reference, Dataset | None):
            raise InputError(f"The reference must be a Dataset, not {type(reference).__name__}.")
        if reference is not None and self in reference._lineage():
            raise InputError("A Dataset cannot be its own reference.")
        if self.used_indices is None:  # a subset stays tied to the Dataset that has its rows
            self.reference = reference
        return self

    def table(self, backend: Backend, params: Params, earlier: Codings | None = None) -> Table:
        """What training needs, from the cache where it can be. Call it with `backend` active.

        `earlier` has the codings of a model that the training continues.
        """
        self._shard.check_for_training()
        fields = self._load_fields(backend, params.num_class)
        binned = self._bin(backend, params, Storage.of(params), earlier)
        return Table(binned.data, binned.bins, names=self._feature_names(), **fields)

    def validation_table(self, backend: Backend, params: Params, reference_table: Table) -> Table:
        """The same, with the bins and the column order of `reference_table`."""
        fields, names = self._load_fields(backend, params.num_class), reference_table.names
        binned = self._bin_like(backend, reference_table.bins, names, None)
        return Table(binned.data, binned.bins, names=names, **fields)

    def __getstate__(self) -> dict[str, Any]:
        """Everything moves to the host, so that a pickle loads without a GPU."""
        self.read_file()
        state = vars(self) | {"device_index": None}
        if self._matrix and not isinstance(self._matrix.values, Stream):
            values = on_host(self._matrix.values, self.device_index)
            state["_matrix"] = matrix = replace(self._matrix, values=values, device_index=None)
            if self.device_index is not None or isinstance(values, np.ndarray):
                state["data"] = dense(matrix)
        if self._cached:
            state["_cached"] = self._cached.on_host()
        return state

    def _lineage(self) -> list["Dataset"]:
        return [self, *(self.reference._lineage() if self.reference else [])]

    def _feature_names(self) -> tuple[str, ...] | None:
        """A reference's names come first, because its columns decide the features' order."""
        return (self.reference._feature_names() if self.reference else None) or self._names

    def _parameters(self) -> Params:
        return Params.parse(*(dataset.params for dataset in reversed(self._lineage())))

    def _constructed(self) -> Cached:
        if self._cached:
            return self._cached
        params = self._parameters()
        backend = devices.select(params, self.device_index).backend
        with log.verbosity(params.verbosity), backend.active():
            for vector in filter(None, (self._label, self._weight, self._init_score)):
                vector.load(backend, self._shard)
            self._load_weight(backend)
            return self._bin(backend, params, None)

    def _bin(
        self,
        backend: Backend,
        params: Params,
        storage: Storage | None,
        earlier: Codings | None = None,
    ) -> Cached:
        """Without `storage`, only a Dataset that has its own bins is stored for training."""
        if self.reference:
            is_subset = self.used_indices is not None
            bins = self.reference._bin(
                backend, params, storage if is_subset else None, earlier
            ).bins
            return self._bin_like(backend, bins, self.reference._feature_names(), storage)

        size, seed = params.bin_construct_sample_cnt, params.data_random_seed
        shard, (weight, has_zeros) = self._shard, self._load_weight(backend)
        rows = sample_rows(backend, self._rows, size, seed, weight if has_zeros else None, shard)
        headings = shard.team.gather(Heading(self._columns, self._names, self._codings))
        own = reduce(lambda one, other: one.united(other, "workers' rows"), headings).codings
        codings, categorical = training_codings(
            own, earlier, self._declared(params), self.get_feature_name()
        )
        recipe, storage = Recipe.of(params, rows, categorical, codings), Storage.of(params)
        sources = np.arange(self._columns)
        if self._cached and self._cached.recipe and self._cached.recipe.same_as(recipe):
            return self._codes(backend, self._cached.bins, sources, storage)
        source = self._source(backend, codings, sources)
        bins = find_bins(source, shard, recipe, self._names)
        data = store(source, bins, sources, storage, shard.team)
        return self._keep(Cached(data, bins, sources, storage, recipe))

    def _bin_like(
        self, backend: Backend, bins: Bins, names: tuple[str, ...] | None, storage: Storage | None
    ) -> Cached:
        schema = Schema(names or ("",) * len(bins.categorical), bool(names), ())
        return self._codes(backend, bins, schema.locate(self._names, self._columns), storage)

    def _codes(
        self, backend: Backend, bins: Bins, sources: HostArray, storage: Storage | None
    ) -> Cached:
        """From this Dataset's codes if they will do, else from its parent's, else from values."""
        if storage and not storage.conflict_rate and not self._has_values():
            storage = None  # any that is lossless gives the same model
        if self._cached and self._cached.serves(bins, sources, storage):
            return self._keep(self._cached.moved(backend.to_device))
        whole = self.reference._cached if self.reference else None
        if (
            self.used_indices is not None
            and self._shard.ranges is None
            and whole
            and whole.serves(bins, sources, storage)
        ):
            data = take_codes(backend, whole.moved(backend.to_device).data, self.used_indices)
            return self._keep(Cached(data, bins, sources, whole.storage))
        recipe = self._cached.recipe if self._cached and self._cached.bins is bins else None
        source = self._source(backend, bins.codings, sources)
        data = store(source, bins, sources, storage, self._shard.team)
        return self._keep(Cached(data, bins, sources, storage, recipe))

    def _has_values(self) -> bool:
        if self.reference and self.used_indices is not None:
            return self.reference._has_values()
        return self._matrix is not None

    def _keep(self, cached: Cached) -> Cached:
        self._cached = cached
        if self.free_raw_data:
            self.data = self._matrix = None
        return cached

    def _declared(self, params: Params) -> HostArray:
        """The columns that the user listed as categorical."""
        columns = self._columns, self._feature_names()
        by_params = categorical_mask(params.categorical_feature, *columns)
        if self.categorical_feature is None or _is_auto(self.categorical_feature):
            return by_params
        own = categorical_mask(self.categorical_feature, *columns)
        if by_params.any() and not np.array_equal(own, by_params):
            raise InputError(
                "categorical_feature differs between the Dataset and the parameters. Keep one."
            )
        return own

    def _source(self, backend: Backend, codings: Codings, sources: HostArray) -> Source:
        """The raw values. Forgets the codes made from them, so that new ones have the memory."""
        matrix = self.raw_matrix("Binning again, for other parameters, weights or columns,")
        self._cached = None
        return coded_source(backend, codings, sources, matrix)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
