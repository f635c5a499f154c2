"""The records in which a file's features are asked for and returned."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gpu_gbm.backend.records import HostArray
from gpu_gbm.model.column_encoding import ColumnEncodings
from gpu_gbm.model.model import Model
from gpu_gbm.model.schema import UNUSED, Schema

type Settings = Mapping[str, Any]  # the parameters that are set, by canonical name

OFFSET_PARAMETERS = ("offset_column", "exposure_column")
# These name columns that are neither the label nor features.
FIELD_PARAMETERS = (
    *("weight_column", "group_column", "event_column", "upper_bound_column"),
    *OFFSET_PARAMETERS,
)


@dataclass(frozen=True)
class Expected:
    """The features of a model or of a training set, by which another file is read."""

    schema: Schema
    unused: Collection[int]  # these are not read, and a file with a header may lack them

    @classmethod
    def by(cls, model: Model) -> Self:
        schema = model.schema
        splits = model.importance("split")
        unused = {at for at, seen in enumerate(schema.ranges) if seen == UNUSED and not splits[at]}
        return cls(schema, unused)

    @classmethod
    def like(cls, schema: Schema) -> Self:
        """The features of a training set, by which its validation files are read."""
        return cls(schema, schema.ignored)

    @property
    def names(self) -> list[str]:
        """Any of them in a file's first row makes that a header."""
        return [*self.schema.names, *self.schema.column_names]


@dataclass(frozen=True)
class Features:
    values: Any  # a PyArrow table, a ParquetTable or a SciPy matrix
    named: bool
    encodings: ColumnEncodings = field(
        default_factory=dict
    )  # of columns that were text, or are left empty
    label_index: int | None = None  # the label's place among them, where a model should know it

    @property
    def is_streamed(self) -> bool:
        return not hasattr(self.values, "shape")

    def take(self, rows: HostArray) -> Self:
        is_sparse = hasattr(self.values, "tocsr")
        return replace(self, values=self.values[rows] if is_sparse else self.values.take(rows))
