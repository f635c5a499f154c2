"""LightGBM's Dataset: a user's table, binned when it is first needed."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self, override

import numpy as np

from gpu_gbm import limits, log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.collective import Communicator
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.batch_reader import scan
from gpu_gbm.data.batches import as_batches
from gpu_gbm.data.binning.find_bins import max_bins
from gpu_gbm.data.binning.layout import StorageSummary, bin_counts
from gpu_gbm.data.bounds import label_of
from gpu_gbm.data.column_names import categorical_list, checked_names, column_numbers
from gpu_gbm.data.construct import LoadedData, TableBuilder, is_auto
from gpu_gbm.data.fields import NAMES, Fields, subset_rows
from gpu_gbm.data.files import binary
from gpu_gbm.data.files.features import OFFSET_PARAMETERS, Expected, Features, Settings
from gpu_gbm.data.files.load import FILE_PARAMETERS, UnreadFile, check_same_columns, is_path
from gpu_gbm.data.inputs.hstack import joined_names, side_by_side
from gpu_gbm.data.inputs.matrix import Matrix, as_raw_matrix, dense, is_frame
from gpu_gbm.data.inputs.stream import in_memory
from gpu_gbm.data.pickling import attributes_of, state_of
from gpu_gbm.data.shards import Shard
from gpu_gbm.data.source import DataSource
from gpu_gbm.data.table import MetaInfo
from gpu_gbm.dialect import Substitutable
from gpu_gbm.errors import InputError, InputTypeError
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import DefaultNames
from gpu_gbm.params import canonical, update_params


class Dataset(Substitutable):
    """Rows to train or validate on.

    The data is not copied, and it is binned again whenever training asks for other bins. A file is
    read when it is first needed. Methods that change the Dataset return it.

    Parameters
    ----------
    data : array, sparse matrix, data frame, path or batches
        A NumPy, CuPy or DLPack array, a SciPy or CuPy sparse matrix, a list of rows, a pandas,
        Polars, Arrow or cuDF frame, or a file's path. It may also come in parts, of which one at a
        time is in memory: as `Batches`, a `Sequence`, Parquet files, or a list of arrays.
    label : array-like of shape (rows,) or (rows, targets), optional
        What to predict for each row. Among several targets, NaN marks a missing label.
    reference : Dataset, optional
        The Dataset whose bins this one uses, usually the training set.
    weight : array-like of shape (rows,), optional
        Each row's weight, which is not negative.
    group : array-like of shape (queries,), optional
        For ranking, the number of rows in each query, in the order of the rows.
    init_score : array-like of shape (rows,) or (rows, classes), optional
        Raw scores to boost from.
    feature_name : list of str or "auto", default "auto"
        The features' names. "auto" takes those of a frame or of a file's header.
    categorical_feature : list of int or str, or "auto", default "auto"
        The columns that hold category codes, by number or name. "auto" leaves it to the parameter
        of that name. A frame's categorical columns need not be named.
    params : dict, optional
        Parameters, such as `max_bin`. Those given to training take precedence.
    free_raw_data : bool, optional
        Only True lets go of `data` after the first binning. It then cannot be binned again.
    position : array-like of shape (rows,), optional
        For ranking, where each row was shown to whoever labelled it.
    label_lower_bound, label_upper_bound : array-like of shape (rows,), optional
        For survival, the times between which each row's event came: equal if it was observed,
        and with an upper bound of inf if it has not come. The lower bound is the `label`.
    qid : array-like of shape (rows,), optional
        In place of `group`: each row's query, as a number or a text. The rows may be in any order.
    """

    _data: LoadedData | UnreadFile  # `_loaded` reads the file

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
        *,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        qid: Any = None,
    ) -> None:
        label = label_of(label, label_lower_bound, label_upper_bound)
        by_row = label, weight, group, init_score, position, label_upper_bound, qid
        given = zip(NAMES, by_row, strict=True)
        fields = {name: values for name, values in given if values is not None}
        if is_path(data):
            self._start(UnreadFile(data, fields | {"feature_name": feature_name}), params)
        else:
            batches = as_batches(data)
            matrix, found = scan(batches) if batches else (as_raw_matrix(data), {})
            shape = matrix.values.shape
            if 0 in shape:
                raise InputError(f"The data is empty: its shape is {shape}.")
            limits.check_shape(shape)
            self._start(LoadedData(DataSource.of(data, matrix), Fields(shape[0])), params)
            self.set_feature_name(matrix.names if is_auto(feature_name) else feature_name)
            for name, values in (found | fields).items():
                self.set_field(name, values)
        self.free_raw_data = free_raw_data
        self.set_categorical_feature(categorical_feature).set_reference(reference)

    def _start(self, data: LoadedData | UnreadFile, params: Mapping[str, Any] | None) -> None:
        """Set every attribute."""
        self._data = data
        self._read_with: Settings | None = None  # the parameters by which its file was read
        self.params = dict(params or {})
        self.categorical_feature: Iterable[int | str] | str | None = "auto"
        self.free_raw_data = None
        self.reference: Dataset | None = None
        self.used_indices: HostArray | None = None  # of a subset: its rows in `reference`

    def construct(self) -> Self:
        """Bin now, and not when training starts."""
        self._builder().constructed()
        return self

    def subset(self, used_indices: Any, params: Mapping[str, Any] | None = None) -> "Dataset":
        """Make a Dataset of some of the rows, which shares this one's bins.

        Parameters
        ----------
        used_indices : array-like of int
            The rows' numbers. They are taken in ascending order, and must keep queries whole.
        params : dict, optional
            The subset's parameters, by default this Dataset's.

        Returns
        -------
        Dataset
        """
        whole = self._loaded()
        rows = subset_rows(used_indices, whole.fields.rows)
        limits.check_shape((len(rows), whole.source.columns))
        data = LoadedData(whole.source.without_values(), whole.fields.take(rows))
        part = Dataset.__new__(Dataset)
        part._start(data, self.params if params is None else params)
        part.reference = self
        part.used_indices = rows
        return part.set_categorical_feature(self.categorical_feature)

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: Mapping[str, Any] | None = None,
        position: Any = None,
        *,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        qid: Any = None,
    ) -> "Dataset":
        """Make a validation Dataset with this one's bins.

        Parameters
        ----------
        data : array, sparse matrix, data frame, path or batches
            The validation rows, in any form that `Dataset` takes.
        label, weight, group, init_score, position, qid : array-like, optional
            Their fields, as for `Dataset`.
        label_lower_bound, label_upper_bound : array-like, optional
            Their censored times, as for `Dataset`.
        params : dict, optional
            The new Dataset's parameters.

        Returns
        -------
        Dataset
        """
        shared: dict[str, Any] = {"params": params, "free_raw_data": self.free_raw_data}
        shared |= {"label_lower_bound": label_lower_bound, "label_upper_bound": label_upper_bound}
        shared["qid"] = qid
        return Dataset(data, label, self, weight, group, init_score, position=position, **shared)

    def add_features_from(self, other: "Dataset") -> Self:
        """Append another Dataset's columns, which keep their names, kinds and `max_bin`.

        Parameters
        ----------
        other : Dataset
            It has as many rows as this one. Both must still have their raw data.
        """
        if not isinstance(other, Dataset):
            raise InputTypeError(f"add_features_from takes a Dataset, not {type(other).__name__}.")
        if other.num_data() != (rows := self.num_data()):
            raise InputError(f"One Dataset has {rows} rows, and the other {other.num_data()}.")
        builders = self._builder(), other._builder()
        sides = [(side, side.parameters()) for side in builders]
        masks = [side.declared_categorical(params) for side, params in sides]
        max_bin = np.concatenate(
            [max_bins(params, side.loaded.source.columns) for side, params in sides]
        )
        raw = (in_memory(side.raw_matrix("add_features_from")) for side in builders)
        source = DataSource.of(*side_by_side(*raw))
        sources = [side.loaded.source for side in builders]
        if any(own.names for own in sources):
            names = (own.names or DefaultNames(own.columns) for own in sources)
            source.names = tuple(joined_names(*names))

        self._data = LoadedData(source, self._loaded().fields)
        self.used_indices = None
        self.params = canonical(self.params)
        self.params.pop("categorical_feature", None)
        if np.any(max_bin != sides[0][1].max_bin):
            self.params["max_bin_by_feature"] = max_bin.tolist()
        if self.reference and self.reference.num_feature() != source.columns:
            self.reference = None
        categorical = np.flatnonzero(np.concatenate(masks)).tolist()
        return self.set_categorical_feature(categorical or "auto")

    def save_binary(self, filename: str | os.PathLike[str]) -> Self:
        """Save the raw values, the fields, the names and the binning parameters.

        Parameters
        ----------
        filename : str or path
            The file to write, which `Dataset(filename)` opens.
        """
        builder = self._builder()
        builder.check_unchanged("save_binary")
        matrix = in_memory(builder.raw_matrix("save_binary"))
        params = builder.parameters()
        fields = {name: builder.loaded.fields.get(name) for name in NAMES}
        categorical, names = (
            builder.declared_categorical(params),
            builder.loaded.fields.target_names,
        )
        binary.save(filename, matrix, fields, params, categorical, names)
        return self

    def num_data(self) -> int:
        """Return the number of rows."""
        return self._loaded().fields.rows

    def num_feature(self) -> int:
        """Return the number of features."""
        return self._loaded().source.columns

    def feature_num_bin(self, feature: int | str) -> int:
        """Count a feature's bins, constructing the Dataset if need be.

        Parameters
        ----------
        feature : int or str
            The feature's number or name.

        Returns
        -------
        int
            The number of bins, that of NaN included; 0 if the feature cannot be split.
        """
        builder = self._builder()
        counts = bin_counts(builder.constructed().bins)
        count = counts[column_numbers([feature], len(counts), builder.feature_names, "feature")[0]]
        return int(count) if count > 1 else 0

    def storage(self) -> StorageSummary:
        """Tell how many features went into how many columns, when the Dataset was last binned."""
        return StorageSummary.of(self._builder().constructed().data.layout)

    @property
    def data(self) -> Any:
        """The data or path that was given. It is None for a subset, and once it has been freed."""
        return self._data.data if isinstance(self._data, UnreadFile) else self._data.source.data

    @data.setter
    def data(self, data: Any) -> None:
        holder = self._data if isinstance(self._data, UnreadFile) else self._data.source
        holder.data = data

    def get_data(self) -> Any:
        """Return the data as it was given; of a subset, those rows of it."""
        if self.reference and self.used_indices is not None:
            whole = self.reference.get_data()
            if is_frame(whole):
                from gpu_gbm.data.inputs import frames

                return frames.rows_of(whole, self.used_indices)
            if hasattr(whole, "tocsr"):
                return whole.tocsr()[self.used_indices]
            return dense(in_memory(self._raw_matrix("get_data")))
        self._raw_matrix("get_data")  # raises if the data was freed
        return self.data

    def get_params(self) -> dict[str, Any]:
        """Return a copy of the Dataset's parameters, on top of those of its reference."""
        params = self.reference.get_params() if self.reference else {}
        update_params(params, self.params)
        return params

    def get_ref_chain(self, ref_limit: int = 100) -> set["Dataset"]:
        """Find this Dataset, its reference, that one's reference, and so on.

        Parameters
        ----------
        ref_limit : int, default 100
            The most Datasets to return.

        Returns
        -------
        set of Dataset
        """
        return set(self._lineage()[:ref_limit])

    def set_reference(self, reference: "Dataset | None") -> Self:
        """Use another Dataset's bins. A subset stays tied to the Dataset that has its rows.

        Parameters
        ----------
        reference : Dataset or None
            The Dataset that has the bins. With None, this one finds its own.
        """
        if not isinstance(reference, Dataset | None):
            raise InputTypeError(
                f"The reference must be a Dataset, not {type(reference).__name__}."
            )
        if reference is not None and self in reference._lineage():
            raise InputError("A Dataset cannot be its own reference.")
        if self.used_indices is None:
            self.reference = reference
        return self

    def get_feature_name(self) -> list[str]:
        """Return the features' names, which are Column_0, Column_1 and so on by default."""
        return list(self._builder().names)

    def set_feature_name(self, feature_name: Iterable[str] | str | None) -> Self:
        """Name the features.

        Parameters
        ----------
        feature_name : list of str, "auto" or None
            One name for each column. "auto" and None change nothing.
        """
        if feature_name is not None and not is_auto(feature_name):
            source = self._loaded().source
            source.names = checked_names(feature_name, source.columns)
        return self

    def set_categorical_feature(
        self, categorical_feature: Iterable[int | str] | str | None
    ) -> Self:
        """Say which columns hold category codes.

        Parameters
        ----------
        categorical_feature : list of int or str, "auto" or None
            The columns, by number or name. "auto" and None leave it to the parameters.
        """
        self.categorical_feature = categorical_feature
        return self

    def get_field(self, field_name: str) -> HostArray | None:
        """Get a field by its name.

        Parameters
        ----------
        field_name : str
            One of label, weight, group, init_score, position, label_upper_bound and qid.
            As in LightGBM, "group" gives the queries' boundaries here, and not their sizes.

        Returns
        -------
        numpy.ndarray or None
            None if the field is not set.
        """
        fields = self._loaded().fields
        if field_name == "group" and (sizes := self.get_group()) is not None:
            return np.append(0, sizes.cumsum()).astype(np.int32)
        return fields.get(field_name)

    def set_field(self, field_name: str, data: Any) -> Self:
        """Set a field by its name.

        Parameters
        ----------
        field_name : str
            One of label, weight, group, init_score, position, label_upper_bound and qid.
        data : array-like or None
            The values, as the field's own setter takes them. None clears the field.
        """
        self._loaded().fields.set(field_name, data)
        return self

    def get_label(self) -> HostArray | None:
        """Return the labels as a NumPy array, or None."""
        return self.get_field("label")

    def set_label(self, label: Any) -> Self:
        """Set what to predict.

        Parameters
        ----------
        label : array-like of shape (rows,) or (rows, targets), or None
            Finite numbers. Among several targets, NaN marks a missing label.
        """
        return self.set_field("label", label)

    def get_weight(self) -> HostArray | None:
        """Return the rows' weights as a NumPy array, or None."""
        return self.get_field("weight")

    def set_weight(self, weight: Any) -> Self:
        """Set the rows' weights.

        Parameters
        ----------
        weight : array-like of shape (rows,), or None
            Finite numbers that are not negative, and not all zero.
        """
        return self.set_field("weight", weight)

    def get_group(self) -> HostArray | None:
        """Return the number of rows in each query as a NumPy array, or None.

        With a `qid`, it is an error unless each query's rows lie together.
        """
        fields = self._loaded().fields
        return fields.qid.group() if fields.qid else fields.get("group")

    def set_group(self, group: Any) -> Self:
        """Divide the rows into queries, for ranking.

        Parameters
        ----------
        group : array-like of shape (queries,), or None
            The number of rows in each query, in the order of the rows.
        """
        return self.set_field("group", group)

    def get_init_score(self) -> HostArray | None:
        """Return the initial scores as a NumPy array of [row] or [row, class], or None."""
        return self.get_field("init_score")

    def set_init_score(self, init_score: Any) -> Self:
        """Set the raw scores to boost from.

        Parameters
        ----------
        init_score : array-like of shape (rows,) or (rows, classes), or None
            Those of several classes may also be flat, with one class after another.
        """
        return self.set_field("init_score", init_score)

    def get_position(self) -> HostArray | None:
        """Return the rows' positions as a NumPy array, or None."""
        return self.get_field("position")

    def set_position(self, position: Any) -> Self:
        """Say where each row was shown to whoever labelled it, for ranking.

        Parameters
        ----------
        position : array-like of shape (rows,), or None
            Integers of 0 or more.
        """
        return self.set_field("position", position)

    def get_qid(self) -> HostArray | None:
        """Return the rows' query ids as a NumPy array, or None."""
        return self.get_field("qid")

    def set_qid(self, qid: Any) -> Self:
        """Divide the rows into queries by their ids, for ranking.

        Parameters
        ----------
        qid : array-like of shape (rows,), or None
            Each row's query, as a number or a text. The rows may be in any order.
        """
        return self.set_field("qid", qid)

    qid = property(get_qid, set_qid)
    label = property(get_label, set_label)
    weight = property(get_weight, set_weight)
    group = property(get_group, set_group)
    init_score = property(get_init_score, set_init_score)
    position = property(get_position, set_position)
    feature_name = property(get_feature_name, set_feature_name)

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        """Each categorical column's labels, by code; None if the data has no such column."""
        return self._builder().schema.pandas_categorical

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Everything moves to the host, so that a pickle loads without a GPU."""
        self._read_file()
        return state_of(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in attributes_of(state).items():
            setattr(self, name, value)

    # The rest is for gpu_gbm's own use.

    def _loaded(self) -> LoadedData:
        """The source, the fields and the cache. An unread file is read first."""
        if isinstance(self._data, UnreadFile):
            self._read_file()
        assert isinstance(self._data, LoadedData)
        return self._data

    def _builder(self) -> TableBuilder:
        """What bins this Dataset. It reads its file, and those of its references."""
        loaded = self._loaded()
        return TableBuilder(
            loaded=loaded,
            params=self.params,
            categorical_feature=self.categorical_feature,
            free_raw_data=self.free_raw_data,
            reference=self.reference._builder() if self.reference else None,
            used_indices=self.used_indices,
        )

    def _lineage(self) -> list["Dataset"]:
        return [self, *(self.reference._lineage() if self.reference else [])]

    def _query_numbers(self) -> HostArray | None:
        """Each row's query, counted from 0, whether by `group` or by `qid`."""
        fields = self._loaded().fields
        if (sizes := fields.get("group")) is not None:
            return np.repeat(np.arange(len(sizes)), sizes)
        return fields.qid.numbers if fields.qid else None

    def _has_names(self) -> bool:
        """Whether the feature names came from the user."""
        return self._builder().feature_names is not None

    def _raw_matrix(self, purpose: str) -> Matrix:
        """The values before binning. Only a subset needs its reference for them."""
        holder = self._loaded().source if self.used_indices is None else self._builder()
        return holder.raw_matrix(purpose)

    def _meta_info(self, backend: Backend, classes: int) -> MetaInfo:
        """The part of a training table that needs no bins."""
        return MetaInfo(**self._loaded().fields.load(backend, classes))

    def _set_shard(self, comm: Communicator, row_ranges: HostArray | None) -> Self:
        """Make this one worker's part of a table. All the workers must then use theirs alike.

        `row_ranges` is [part, (first, end)]: where these rows lie in the whole, or None if every
        worker has them all. A worker without rows of a validation set passes no ranges, and a
        Dataset of any labelled row with the right columns, which then counts for nothing.
        """
        loaded = self._loaded()
        loaded.fields.shard = Shard.of(comm, row_ranges, loaded.fields.rows)
        loaded.cached = None
        return self

    def _gathered(self) -> "Dataset":
        """A Dataset with the fields of all the workers' rows, but no values. All must call it."""
        own = self._loaded()
        whole = Dataset.__new__(Dataset)
        whole._start(LoadedData(own.source.without_values(), own.fields.gathered()), self.params)
        return whole

    @staticmethod
    def _of_features(arguments: Mapping[str, Any], features: Features | None) -> "Dataset":
        """The Dataset of `arguments`, told what a file's `features` say beyond their values."""
        dataset = Dataset(**arguments)
        if features:
            source = dataset._loaded().source
            source.encodings = {**source.encodings, **features.encodings}
            source.label_index = features.label_index
        return dataset

    def _read_file(self, given: Settings | None = None, like: "Dataset | None" = None) -> None:
        """Read the file now, if there is one. `like` is the training set, if this one validates."""
        if isinstance(self._data, LoadedData) and self._read_with is None:
            return
        settings = canonical(self.params) | canonical(given)
        if like := self.reference or like:
            like._read_file(given)
            inherited = canonical(like.params) | dict(like._read_with or {})
            settings = inherited | canonical(given) | canonical(self.params)
        if isinstance(file := self._data, UnreadFile):
            self._load(file, settings, Expected.like(like._builder().schema) if like else None)
        elif self._read_with is not None:
            check_same_columns(self.data, self._read_with, settings)

    def _read_file_for(self, model: Model, given: Settings | None) -> None:
        """Read it now as `model`'s training data was read, to continue or refit that model."""
        if isinstance(file := self._data, UnreadFile) and not self.reference:
            offsets = {
                name: own for name in OFFSET_PARAMETERS if (own := model.parameters.get(name))
            }
            self.params = offsets | canonical(self.params)
            settings = canonical(self.params) | canonical(given)
            self._load(file, settings, Expected.like(model.schema))

    def _load(self, file: UnreadFile, settings: Settings, expected: Expected | None) -> None:
        given = {name: value for name, value in file.arguments.items() if value is not None}
        categorical = self.categorical_feature
        if categorical is not None and not is_auto(categorical):
            given["categorical_feature"] = categorical_list(categorical)
            settings = {**settings, "categorical_feature": given["categorical_feature"]}
        with log.verbosity(settings.get("verbosity", log.INFO)):
            arguments, features = file.read(settings, expected)
            params = canonical(arguments.get("params")) | canonical(self.params)
            # Made apart, so that a failed check cannot leave this one half made.
            read = Dataset._of_features(arguments | given, features)
        read.data = file.data
        self.params = params
        self.categorical_feature = read.categorical_feature
        if features:
            self._read_with = {name: settings[name] for name in FILE_PARAMETERS if name in settings}
        self._data = read._data
