"""LightGBM's Dataset: a user's table, binned when it is first needed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpu_gbm import devices
from gpu_gbm.backend import Backend
from gpu_gbm.backend.binned import BinnedData
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.data.bins import Recipe, find_bins
from gpu_gbm.data.columns import categorical_mask, checked_names, default_names
from gpu_gbm.data.encoding import encode
from gpu_gbm.data.fields import Fields
from gpu_gbm.data.inputs import Matrix, as_matrix, as_numbers, on_host, take_rows
from gpu_gbm.data.sample import sample_rows
from gpu_gbm.data.table import Bins, Table
from gpu_gbm.data.vectors import whole_numbers
from gpu_gbm.errors import InputError
from gpu_gbm.model.schema import Schema
from gpu_gbm.params import Params


@dataclass(frozen=True)
class _Binned:
    """A Dataset's codes, and what they were made from."""

    data: BinnedData
    bins: Bins
    sources: HostArray  # the input column of each feature
    recipe: Recipe | None  # None if the bins are another Dataset's


class Dataset(Fields):
    """Rows to train or validate on.

    `data` is a NumPy, CuPy or DLPack array, a list of rows, or a pandas frame of numbers. It is not
    copied, and it is binned again whenever training asks for other bins. Only an explicit
    `free_raw_data=True` lets go of it after the first binning.
    """

    data: Any
    device_index: int | None  # the GPU that holds the input, if any
    _matrix: Matrix | None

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
        matrix = as_matrix(data)
        if 0 in matrix.values.shape:
            raise InputError(f"The data is empty: its shape is {matrix.values.shape}.")

        self._start(matrix.values.shape, params, free_raw_data)
        self.data, self._matrix, self.device_index = data, matrix, matrix.device_index
        self.set_feature_name(matrix.names if _is_auto(feature_name) else feature_name)
        self.set_categorical_feature(categorical_feature).set_reference(reference)
        self.set_label(label).set_weight(weight).set_group(group)
        self.set_init_score(init_score).set_position(position)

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
        self._binned: _Binned | None = None

    def construct(self) -> Self:
        """Bin now, and not when training starts."""
        if self._binned is None:
            params = Params.parse(*(dataset.params for dataset in reversed(self._lineage())))
            backend = devices.select(params, self.device_index).backend
            with backend.active():
                for vector in filter(None, (self._label, self._weight, self._init_score)):
                    vector.load(backend)
                self._bin(backend, params)
        return self

    def subset(self, used_indices: Any, params: Mapping[str, Any] | None = None) -> "Dataset":
        """Some rows, in ascending order. They share this Dataset's bins and copy its codes."""
        if as_numbers(used_indices, "used_indices")[0].dtype == bool:
            raise InputError("The used_indices must be row numbers, not a mask.")
        rows = np.sort(whole_numbers(used_indices, "used_indices", "place"))
        if not len(rows):
            raise InputError("The used_indices are empty.")
        if rows[-1] >= self._rows:
            raise InputError(
                f"The used_indices have {rows[-1]}, but the rows are 0 to {self._rows - 1}."
            )
        part = Dataset.__new__(Dataset)
        part._start((len(rows), self._columns), self.params if params is None else params, None)
        part.reference, part.used_indices, part.device_index = self, rows, self.device_index
        part.set_feature_name(self._names).set_categorical_feature(self.categorical_feature)
        part._take_fields(self, rows)
        return part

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

    def num_data(self) -> int:
        return self._rows

    def num_feature(self) -> int:
        return self._columns

    def get_data(self) -> Any:
        """The data as it was given; of a subset, those rows of it."""
        if self.reference and self.used_indices is not None:
            whole = self.reference.get_data()
            if hasattr(whole, "iloc"):
                return whole.iloc[self.used_indices]
            if hasattr(whole, "tocsr"):
                return whole.tocsr()[self.used_indices]
            return self.raw_matrix("get_data").values
        self.raw_matrix("get_data")
        return self.data

    def raw_matrix(self, purpose: str) -> Matrix:
        """The values before binning, for `purpose`, which an error names. A subset's are a copy."""
        if self.reference and self.used_indices is not None:
            whole = self.reference.raw_matrix(purpose)
            values = take_rows(whole.values, whole.device_index, self.used_indices)
            return replace(whole, values=values)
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

    def table(self, backend: Backend, params: Params) -> Table:
        """What training needs, from the cache where it can be. Call it with `backend` active."""
        fields = self._load_fields(backend, params.num_class)
        binned = self._bin(backend, params)
        return Table(binned.data, binned.bins, names=self._feature_names(), **fields)

    def validation_table(self, backend: Backend, params: Params, reference_table: Table) -> Table:
        """The same, with the bins and the column order of `reference_table`."""
        fields, names = self._load_fields(backend, params.num_class), reference_table.names
        binned = self._bin_like(backend, reference_table.bins, names)
        return Table(binned.data, binned.bins, names=names, **fields)

    def __getstate__(self) -> dict[str, Any]:
        """Everything moves to the host, so that a pickle loads without a GPU."""
        state = vars(self) | {"device_index": None}
        if self._matrix:
            values = on_host(self._matrix.values, self.device_index)
            state["_matrix"] = Matrix(values, self._matrix.names, None)
            state["data"] = values
        if self._binned:
            state["_binned"] = _moved(self._binned, _to_host)
        return state

    def _lineage(self) -> list["Dataset"]:
        return [self, *(self.reference._lineage() if self.reference else [])]

    def _feature_names(self) -> tuple[str, ...] | None:
        """A reference's names come first, because its columns decide the features' order."""
        return (self.reference._feature_names() if self.reference else None) or self._names

    def _bin(self, backend: Backend, params: Params) -> _Binned:
        if self.reference:
            bins = self.reference._bin(backend, params).bins
            return self._bin_like(backend, bins, self.reference._feature_names())

        size, seed = params.bin_construct_sample_cnt, params.data_random_seed
        weight = self._weight.load(backend) if self._weight else None
        weight = weight if self._weight and self._weight.has_zeros else None
        rows = sample_rows(backend, self._rows, size, seed, weight)
        recipe = Recipe.of(params, rows, self._categorical(params))
        if (old := self._binned) and old.recipe and old.recipe.same_as(recipe):
            return self._keep(_moved(old, backend.to_device))
        del old  # so that the new codes can have its memory
        values, sources = self._values(backend), np.arange(self._columns)
        bins = find_bins(backend.binning, values, recipe, self._names)
        data = encode(backend.binning, values, bins, sources)
        return self._keep(_Binned(data, bins, sources, recipe))

    def _bin_like(self, backend: Backend, bins: Bins, names: tuple[str, ...] | None) -> _Binned:
        schema = Schema(names or tuple(default_names(len(bins.categorical))), bool(names), ())
        sources = schema.locate(self._names, self._columns)
        if (old := self._binned) and old.bins is bins and np.array_equal(old.sources, sources):
            return self._keep(_moved(old, backend.to_device))
        del old  # so that the new codes can have its memory
        whole = self.reference._binned if self.reference else None
        if (
            self.used_indices is not None
            and whole
            and whole.bins is bins
            and np.array_equal(whole.sources, sources)
        ):
            data, rows = _moved(whole, backend.to_device).data, backend.to_device(self.used_indices)
            wide = backend.xp.take(data.wide, rows, axis=1)
            data = replace(data, narrow=data.narrow[rows], wide=wide)
        else:
            data = encode(backend.binning, self._values(backend), bins, sources)
        return self._keep(_Binned(data, bins, sources, None))

    def _keep(self, binned: _Binned) -> _Binned:
        self._binned = binned
        if self.free_raw_data:
            self.data = self._matrix = None
        return binned

    def _categorical(self, params: Params) -> HostArray:
        names = self.get_feature_name()
        by_params = categorical_mask(params.categorical_feature, names)
        if self.categorical_feature is None or _is_auto(self.categorical_feature):
            return by_params
        own = categorical_mask(self.categorical_feature, names)
        if by_params.any() and not np.array_equal(own, by_params):
            raise InputError(
                "categorical_feature differs between the Dataset and the parameters. Keep one."
            )
        return own

    def _values(self, backend: Backend) -> Array:
        """The raw values, on the host or on `backend`. Forgets the codes made from them."""
        matrix = self.raw_matrix("Binning again, for other parameters, weights or columns,")
        self._binned = None
        return matrix.values if matrix.device_index is None else backend.to_device(matrix.values)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _to_host(codes: Array) -> Array:
    return on_host(*as_numbers(codes, "codes"))


def _moved(binned: _Binned, move: Callable[[Array], Array]) -> _Binned:
    data = binned.data
    return replace(binned, data=replace(data, narrow=move(data.narrow), wide=move(data.wide)))
