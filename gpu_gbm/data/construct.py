"""Constructs a Dataset: bins it as late as possible, and again only when its cache will not do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from gpu_gbm import devices, dialect, log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.binning.bundling import Storage
from gpu_gbm.data.binning.cache import BinnedCache
from gpu_gbm.data.binning.encode import store, take_binned_rows
from gpu_gbm.data.binning.find_bins import BinParams, find_bins
from gpu_gbm.data.binning.sample import sample_rows
from gpu_gbm.data.binning.sources import Source, encoded_source, source_of
from gpu_gbm.data.by_name import ColumnFinder, by_position
from gpu_gbm.data.column_names import categorical_mask
from gpu_gbm.data.fields import Fields
from gpu_gbm.data.inputs.align import training_encodings, warn_of_identifiers
from gpu_gbm.data.inputs.concat import ColumnMetadata
from gpu_gbm.data.inputs.matrix import Matrix
from gpu_gbm.data.inputs.sparse import Unread
from gpu_gbm.data.inputs.stream import rows_of
from gpu_gbm.data.raw_columns import linear_features, raw_columns
from gpu_gbm.data.source import DataSource
from gpu_gbm.data.table import Bins, RawColumns, Table
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import ColumnEncodings, Kind
from gpu_gbm.model.schema import DefaultNames, Schema
from gpu_gbm.params import Params


@dataclass(eq=False)
class LoadedData:
    """All that a Dataset owns, once its file (if it has one) has been read."""

    source: DataSource
    fields: Fields
    cached: BinnedCache | None = None  # read it once: a fit in another thread may replace it


@dataclass(frozen=True)
class TableBuilder:
    """Makes the tables that training uses from a Dataset's `loaded` data, and fills its cache.

    A Dataset makes one for each use, from the values that its public attributes have then.
    """

    loaded: LoadedData
    params: Mapping[str, Any]
    categorical_feature: Iterable[int | str] | str | None
    free_raw_data: bool | None
    reference: "TableBuilder | None"
    used_indices: HostArray | None  # of a subset: its rows in `reference`

    def table(
        self, backend: Backend, params: Params, inherited: ColumnEncodings | None = None
    ) -> Table:
        """What training needs, from the cache where it can be. Call it with `backend` active.

        `inherited` has the encodings of a model that the training continues.
        """
        self._fields.shard.check_for_training()
        fields = self._fields.load(backend, params.trees_per_iteration, params.num_class > 1)
        binned = self._for(params)._bin(backend, params, Storage.of(params), inherited)
        return Table(
            binned.data,
            binned.bins,
            names=self.feature_names,
            column_names=self.schema.column_names,
            raw=self._raw_columns(backend, binned) if params.linear_tree else None,
            **fields,
        )

    def validation_table(self, backend: Backend, params: Params, reference_table: Table) -> Table:
        """The same, with the bins and the column order of `reference_table`."""
        fields = self._fields.load(backend, params.trees_per_iteration, params.num_class > 1)
        names = reference_table.names
        binned = self._for(params)._bin_like(
            backend, reference_table.bins, names, reference_table.column_names, None
        )
        raw = self._raw_columns(backend, binned) if params.linear_tree else None
        return Table(binned.data, binned.bins, names=names, raw=raw, **fields)

    def constructed(self) -> BinnedCache:
        """The cache, which is filled by the Dataset's own parameters if it is empty."""
        if cached := self.loaded.cached:
            return cached
        params = self.parameters()
        backend = devices.select(params, self._source.device_index).backend
        with log.verbosity(params.verbosity), backend.active():
            self._fields.check(backend)
            return self._for(params)._bin(backend, params, None)

    def raw_matrix(self, purpose: str) -> Matrix:
        """The values before binning, for `purpose`, which an error names. A subset's are a copy."""
        if self.reference and self.used_indices is not None:
            return rows_of(self.reference.raw_matrix(purpose), self.used_indices)
        return self._source.raw_matrix(purpose)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Those that the user gave. A reference's come first: its columns decide the order."""
        return (self.reference.feature_names if self.reference else None) or self._source.names

    @property
    def names(self) -> Sequence[str]:
        return self.feature_names or DefaultNames(self._source.columns)

    @property
    def schema(self) -> Schema:
        """What is known of the columns before binning. As for names, a reference comes first."""
        root = self._lineage()[-1]
        source = root._source
        return Schema(
            names=self.names,
            named=self.feature_names is not None,
            ranges=(),
            encodings=source.encodings,
            column_names=() if source.column_names == root.feature_names else source.column_names,
            label_index=source.label_index,
        )

    def parameters(self) -> Params:
        """The Dataset's own, on top of those of its references."""
        params = Params.parse(*(builder.params for builder in reversed(self._lineage())))
        return by_position(params, self._columns)

    def declared_categorical(self, params: Params) -> HostArray:
        """Marks the columns that the user named in `categorical_feature`."""
        columns = self._source.columns, self.feature_names
        by_params = categorical_mask(params.categorical_feature, *columns)
        if self.categorical_feature is None or is_auto(self.categorical_feature):
            return by_params
        own = categorical_mask(self.categorical_feature, *columns)
        differs = by_params.any() and not np.array_equal(own, by_params)
        if differs and not dialect.current.lists_all_categories:
            raise InputError(
                "categorical_feature differs between the Dataset and the parameters. Keep one."
            )
        return own

    def check_unchanged(self, purpose: str) -> None:
        """Raise if the user's array no longer gives the bin indices that were made from it.

        Binning again costs only `purpose`, where a copy or a checksum would cost every fit.
        """
        shard = self._fields.shard
        if self.reference and self.used_indices is not None:
            self.reference.check_unchanged(purpose)
        elif (cached := self.loaded.cached) and shard.ranges is None:
            backend = devices.select(self.parameters(), self._source.device_index).backend
            with backend.active():
                bins = cached.bins
                matrix = self.raw_matrix(purpose)
                source = encoded_source(backend, bins.encodings, cached.sources, matrix)
                if cached.bin_params:
                    bins = find_bins(source, shard, cached.bin_params, self._source.names)
                data = store(source, bins, cached.sources, cached.storage, shard.row_comm)
                is_same = cached.same_as(replace(cached, data=data, bins=bins))
            if not is_same:
                raise InputError(
                    f"The data was changed after the Dataset was constructed, so {purpose} would "
                    "not write what it holds. Make a new Dataset, or save before the change."
                )

    @property
    def _columns(self) -> ColumnFinder:
        return ColumnFinder(self.names, self.schema.column_names)

    @property
    def _source(self) -> DataSource:
        return self.loaded.source

    @property
    def _fields(self) -> Fields:
        return self.loaded.fields

    def _lineage(self) -> list["TableBuilder"]:
        return [self, *(self.reference._lineage() if self.reference else [])]

    def _for(self, params: Params) -> "TableBuilder":
        """Linear trees need the raw data in every fit, so with them it is never freed."""
        if not params.linear_tree:
            return self
        reference = self.reference and self.reference._for(params)
        return replace(self, free_raw_data=False, reference=reference)

    def _raw_columns(self, backend: Backend, binned: BinnedCache) -> RawColumns:
        bins = binned.bins
        features = linear_features(bins)
        matrix = self.raw_matrix("linear_tree")
        source = encoded_source(backend, bins.encodings, binned.sources, matrix)
        values = raw_columns(backend, source, binned.sources[features])
        return RawColumns(values, features, len(bins.categorical))

    def _bin(
        self,
        backend: Backend,
        params: Params,
        storage: Storage | None,
        inherited: ColumnEncodings | None = None,
    ) -> BinnedCache:
        """Without `storage`, only a Dataset that has its own bins is stored for training."""
        if self.reference:
            is_subset = self.used_indices is not None
            bins = self.reference._bin(
                backend, params, storage if is_subset else None, inherited
            ).bins
            names = self.reference.feature_names, self.schema.column_names
            return self._bin_like(backend, bins, *names, storage)

        size = params.bin_construct_sample_cnt
        seed = params.data_random_seed
        shard = self._fields.shard
        weight, has_zeros = self._fields.load_weight(backend)
        rows = sample_rows(
            backend, self._fields.rows, size, seed, weight if has_zeros else None, shard
        )
        declared = self.declared_categorical(params)
        encodings, total_rows = self._training_encodings(declared, inherited)
        is_listed = self.categorical_feature is not None and not is_auto(self.categorical_feature)
        if is_listed and inherited is None and dialect.current.lists_all_categories:
            encodings = _ordered_unless(declared, encodings)
        categorical = declared.copy()
        categorical[[at for at, own in encodings.items() if own.kind is Kind.CATEGORY]] = True
        bin_params = BinParams.of(params, rows, categorical, encodings, self._columns)
        storage = Storage.of(params)
        sources = np.arange(self._source.columns)
        if known := self._bins_by(bin_params):
            return self._bin_indices(backend, known, sources, storage)
        warn_of_identifiers(encodings, self.names, total_rows)
        source = self._values(backend, encodings, sources)
        bins = find_bins(source, shard, bin_params, self._source.names)
        data = store(source, bins, sources, storage, shard.row_comm)
        return self._keep(BinnedCache(data, bins, sources, storage, bin_params))

    def _training_encodings(
        self, declared: HostArray, inherited: ColumnEncodings | None
    ) -> tuple[ColumnEncodings, int]:
        """Decided over the rows of all workers, whose number comes with them."""
        own = (
            ColumnMetadata(self._source.columns, self._source.names, self._source.encodings),
            self._fields.rows,
        )
        by_worker, rows = zip(*self._fields.shard.row_comm.allgather(own), strict=True)
        united = reduce(lambda one, other: one.united(other, "workers' rows"), by_worker).encodings
        return training_encodings(united, inherited, declared, self.schema), sum(rows)

    def _bins_by(self, bin_params: BinParams) -> Bins | None:
        cached = self.loaded.cached
        return (
            cached.bins
            if cached and cached.bin_params and cached.bin_params.same_as(bin_params)
            else None
        )

    def _bin_like(
        self,
        backend: Backend,
        bins: Bins,
        names: tuple[str, ...] | None,
        column_names: Sequence[str],
        storage: Storage | None,
    ) -> BinnedCache:
        features = names or DefaultNames(len(bins.categorical))
        schema = Schema(features, bool(names), (), bins.encodings, column_names=column_names)
        return self._bin_indices(
            backend, bins, schema.locate(self._source.names, self._source.columns), storage
        )

    def _bin_indices(
        self, backend: Backend, bins: Bins, sources: HostArray, storage: Storage | None
    ) -> BinnedCache:
        """From this Dataset's cache if it will do, else from its parent's, else from values."""
        if storage and not storage.conflict_rate and not self._has_values():
            storage = None  # any that is lossless gives the same model
        if (cached := self.loaded.cached) and cached.serves(bins, sources, storage):
            return self._keep(cached.moved(backend.to_device))
        bin_params = cached.bin_params if cached and cached.has(bins) else None
        del cached  # new bin indices may need its memory
        whole = self.reference.loaded.cached if self.reference else None
        if (
            self.used_indices is not None
            and self._fields.shard.ranges is None
            and whole
            and whole.serves(bins, sources, storage)
        ):
            data = take_binned_rows(backend, whole.moved(backend.to_device).data, self.used_indices)
            return self._keep(BinnedCache(data, bins, sources, whole.storage))
        source = self._values(backend, bins.encodings, sources)
        data = store(source, bins, sources, storage, self._fields.shard.row_comm)
        return self._keep(BinnedCache(data, bins, sources, storage, bin_params))

    def _has_values(self) -> bool:
        if self.reference and self.used_indices is not None:
            return self.reference._has_values()
        return self._source.matrix is not None

    def _keep(self, cached: BinnedCache) -> BinnedCache:
        self.loaded.cached = cached
        if self.free_raw_data:
            self._source.free()
        return cached

    def _values(self, backend: Backend, encodings: ColumnEncodings, sources: HostArray) -> Source:
        """The raw values. Empties the cache, so that new bin indices can have its memory."""
        values = self._source.matrix.values if self._source.matrix else None
        if isinstance(values, Unread) and backend.xp is not np:
            self.loaded.cached = None
            if uploaded := values.on_device(backend):
                return source_of(backend, Matrix(uploaded, None, None))
        matrix = self.raw_matrix("Binning again, for other parameters, weights or columns,")
        self.loaded.cached = None
        return encoded_source(backend, encodings, sources, matrix)


def _ordered_unless(declared: HostArray, encodings: ColumnEncodings) -> ColumnEncodings:
    """The codes of a categorical type are then split as numbers. Plain text has no such codes."""
    return {
        at: replace(own, kind=Kind.ORDERED)
        if own.kind is Kind.CATEGORY and not (own.plain or declared[at])
        else own
        for at, own in encodings.items()
    }


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
