"""What training sees of a Dataset: its bins, its binned data and its fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpu_gbm.backend.binning.binned import BinnedData
from gpu_gbm.backend.collective import SINGLE_WORKER, Communicator
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.model.column_encoding import ColumnEncodings


@dataclass(frozen=True)
class Bins:
    """What each feature's bins mean. Training and validation tables share one.

    A numerical feature's `values` are its bins' upper edges, ascending and ending in +inf. Unless
    `use_missing` is off or zeros count as missing, one more bin follows, for NaN, whether or not
    training saw any. A categorical feature's `values` are its bins' categories; bin 0, which takes
    missing, rare and unseen values, has -1.
    """

    starts: HostArray  # int64; feature f owns values[starts[f] : starts[f + 1]]
    values: HostArray  # float64
    categorical: HostArray  # bool
    missing_type: HostArray  # uint8, as in the model file: 0 none, 1 zero, 2 NaN
    lowest: HostArray  # float64: the range of each numerical feature's sample
    highest: HostArray
    zero_bin: HostArray  # int64: the bin of the value 0
    active_share: HostArray  # float64: about how much of the sample is outside that bin
    encodings: ColumnEncodings = field(
        default_factory=dict
    )  # how a frame's values became these numbers


@dataclass(frozen=True)
class RawColumns:
    """The values of some features before binning, which linear trees need."""

    values: Array  # float32 or float64 [column, row], in the back end's memory
    features: HostArray  # of the columns, ascending
    width: int  # the number of all features


@dataclass(frozen=True, kw_only=True)
class MetaInfo:
    """A Dataset without its features. The arrays are in the back end's memory, and never change."""

    label: Array  # float64, finite; of several targets [target, row], and NaN where missing
    target_names: tuple[str, ...] = ()
    weight: Array | None  # float64, finite, not negative and not all zero
    init_score: Array | None = None  # float64 [class, row], finite
    query_starts: HostArray | None = None  # int64: each query's first row, then the number of rows
    # int32: the rows, query by query, if they do not lie so. `query_starts` then counts in this.
    query_order: Array | None = None
    position: Array | None = None  # int32: where each row was shown, numbered from 0 without gaps
    label_upper_bound: Array | None = None  # float64, from the label up to infinity
    comm: Communicator = SINGLE_WORKER  # those that train on it together
    # If they have different rows, int64 [part, (first, end)]: where this worker's lie in the whole.
    row_ranges: HostArray | None = None

    @property
    def row_comm(self) -> Communicator:
        """The workers whose rows together make the table."""
        return SINGLE_WORKER if self.row_ranges is None else self.comm


@dataclass(frozen=True)
class Table(MetaInfo):
    """A constructed Dataset."""

    data: BinnedData
    bins: Bins
    names: tuple[str, ...] | None = None  # of the features, if the user gave any
    column_names: Sequence[str] = ()  # the frame's own, if those differ
    raw: RawColumns | None = None  # only with `linear_tree`
