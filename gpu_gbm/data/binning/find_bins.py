"""Decides each feature's bins from a sample of the rows. No step loops over features."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from gpu_gbm import dialect, limits
from gpu_gbm.backend.binning import REQUEST, ZERO
from gpu_gbm.backend.binning.binned import NARROW_BINS
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data.binning.forced_bins import ForcedEdges, read_forced_edges, with_forced_edges
from gpu_gbm.data.binning.sources import Dense, Source, Sparse, shared_sample
from gpu_gbm.data.by_name import ColumnFinder
from gpu_gbm.data.json_settings import require_same_on_workers
from gpu_gbm.data.shards import Shard
from gpu_gbm.data.table import Bins
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import ColumnEncodings
from gpu_gbm.model.forest import MISSING_NAN, MISSING_NONE, MISSING_ZERO
from gpu_gbm.params import Params
from gpu_gbm.params.declaration import INT_MAX

COVERAGE = np.float32(0.99)  # categories get bins beyond `max_bin` until they cover this share
CATCH_ALL = -1.0  # the "category" of bin 0
CHECKED_ROWS = 2**14  # of the sample, for category codes that are none


@dataclass(frozen=True, eq=False)
class BinParams:
    """All that bins depend on, apart from the values."""

    rows: HostArray  # the sample
    categorical: HostArray  # bool, one per feature
    max_bin: HostArray  # one per feature
    min_data_in_bin: int
    missing_type: int
    encodings: ColumnEncodings
    forced_edges: ForcedEdges | None = None

    @classmethod
    def of(
        cls,
        params: Params,
        rows: HostArray,
        categorical: HostArray,
        encodings: ColumnEncodings,
        columns: ColumnFinder,
    ) -> "BinParams":
        missing_type = MISSING_ZERO if params.zero_as_missing else MISSING_NAN
        max_bin = max_bins(params, len(categorical))
        path = params.forcedbins_filename
        forced = read_forced_edges(path, columns) if path else None
        most_forced = max(map(len, (forced or {}).values()), default=0)
        enough = len(rows) + NARROW_BINS + 1 + most_forced  # more bins would change nothing
        return cls(
            rows,
            categorical,
            np.minimum(max_bin, enough),
            min(params.min_data_in_bin, len(rows) + 1),
            missing_type if params.use_missing else MISSING_NONE,
            encodings,
            forced,
        )

    def same_as(self, other: "BinParams") -> bool:
        names = (field.name for field in fields(self))
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)


def max_bins(params: Params, features: int) -> HostArray:
    """Each feature's `max_bin`."""
    if not (given := params.max_bin_by_feature):
        return np.full(features, params.max_bin)
    if len(given) != features:
        raise InputError(f"max_bin_by_feature has {len(given)} values for {features} columns.")
    if min(given) < 2:
        raise InputError(f"Each value of max_bin_by_feature must be > 1, not {min(given)}.")
    return np.array([min(value, INT_MAX) for value in given])


def find_bins(
    source: Source, shard: Shard, bin_params: BinParams, names: Sequence[str] | None
) -> Bins:
    """`names` serve only the error messages."""
    sample, rows = shared_sample(source, shard, bin_params.rows)
    _check_codes(sample, rows, bin_params, names)
    asked = rows, _requests(bin_params), bin_params.min_data_in_bin
    found = sample.find_bins(*asked)
    if (forced := bin_params.forced_edges) is not None:
        require_same_on_workers("forcedbins_filename", forced, shard.row_comm)
        found = with_forced_edges(found, forced, sample, *asked, bin_params.missing_type)
    del sample
    _check_categories(found.categories, names)
    lowest, highest = _ranges(found.summaries, bin_params)
    edges, edge_counts, missing_type = _numerical_bins(
        found.edges, found.summaries, lowest, highest, bin_params
    )
    categories = _categorical_bins(found.categories, bin_params)
    category_counts = np.bincount(categories["feature"], minlength=len(bin_params.categorical))

    sizes = np.where(bin_params.categorical, 1 + category_counts, edge_counts)
    starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    values = np.full(starts[-1], CATCH_ALL)
    is_category = np.repeat(bin_params.categorical, sizes)
    values[~is_category] = edges
    is_category[starts[:-1]] = False
    values[is_category] = categories["category"]
    missing_type[category_counts > 0] = MISSING_NAN

    zero_bin = np.add.reduceat(values < 0, starts[:-1], dtype=np.int64) * ~bin_params.categorical
    zeros = np.flatnonzero(is_category & (values == 0))
    owners = np.searchsorted(starts, zeros) - 1
    zero_bin[owners] = zeros - starts[owners]
    share = _active_rows(found.summaries, categories, bin_params) / len(bin_params.rows)
    facts = bin_params.categorical, missing_type, lowest, highest, zero_bin, share
    return Bins(starts, values, *facts, bin_params.encodings)


def _active_rows(summaries: HostArray, categories: HostArray, bin_params: BinParams) -> HostArray:
    """How many sampled rows each feature has outside the bin of zero."""
    active = summaries["nonzeros"] + summaries["nans"] * (bin_params.missing_type == MISSING_NAN)
    active = active + np.bincount(categories["feature"], categories["count"], len(active))
    zeros = categories[
        categories["category"] == 0
    ]  # without a bin of its own, zero is in the catch-all
    active[zeros["feature"]] = len(bin_params.rows) - zeros["count"]
    return np.asarray(active)


def _requests(bin_params: BinParams) -> HostArray:
    """Budgets leave room for a bin that we may add, so that one-byte columns stay one byte."""
    is_full = (bin_params.max_bin == NARROW_BINS) & (bin_params.missing_type != MISSING_NONE)
    budget = bin_params.max_bin - is_full
    with_nan = bin_params.max_bin - 1 if bin_params.missing_type == MISSING_NAN else budget
    requests = np.zeros(len(bin_params.categorical), REQUEST)
    requests["categorical"] = bin_params.categorical
    requests["budget"] = budget
    requests["budget_with_nan"] = with_nan
    return requests


def _check_codes(
    sample: Dense | Sparse, rows: HostArray, bin_params: BinParams, names: Sequence[str] | None
) -> None:
    """A code is truncated, and missing if negative. Refuse numbers that this would merge."""
    columns = np.setdiff1d(np.flatnonzero(bin_params.categorical), list(bin_params.encodings))
    if not len(columns):
        return
    owners, values = sample.host_entries(rows[:: 1 + len(rows) // CHECKED_ROWS], columns)
    values = values.astype(np.float64)
    problems = []
    for feature in np.unique(
        owners[(values < -1) | (np.trunc(values) != values) & (values == values)]
    ):
        distinct = np.unique(values[(owners == feature) & (values == values)])
        if dialect.current.merges_negative_codes:
            distinct = distinct[distinct > -1]
        codes = np.maximum(np.trunc(distinct), -1)
        if (merged := np.flatnonzero(codes[1:] == codes[:-1])).size:
            pair = " and ".join(f"{value:g}" for value in distinct[merged[0] :][:2])
            problems.append(f"{repr(names[feature]) if names else feature} has {pair}")
    if problems:
        raise InputError(
            f"Categorical feature {', and '.join(problems)}, which would become one category: "
            "codes are whole numbers, and all negative ones are missing. Number the categories "
            "from 0, or pass a data frame in which the column has a categorical type."
        )


def _check_categories(categories: HostArray, names: Sequence[str] | None) -> None:
    huge = categories[categories["category"] > limits.CATEGORY]
    if len(huge):
        category, feature, _ = np.sort(huge, order=["feature", "category"])[0].item()
        raise InputError(
            f"Categorical feature {repr(names[feature]) if names else feature} holds {category}, "
            "but categories must be at most 2**53. Number them from 0."
        )


def _ranges(summaries: HostArray, bin_params: BinParams) -> tuple[HostArray, HostArray]:
    """The lowest and highest sampled values, as training reads them."""
    ends = np.stack([summaries["lowest"], summaries["highest"]])
    ends[np.abs(ends) <= ZERO] = 0
    nan_is_zero = (summaries["nans"] > 0) & (bin_params.missing_type != MISSING_NAN)
    return (
        np.where(nan_is_zero, np.minimum(ends[0], 0), ends[0]),
        np.where(nan_is_zero, np.maximum(ends[1], 0), ends[1]),
    )


def _numerical_bins(
    edges: HostArray,
    summaries: HostArray,
    lowest: HostArray,
    highest: HostArray,
    bin_params: BinParams,
) -> tuple[HostArray, HostArray, HostArray]:
    """All features' edges end to end, how many each has, and each one's missing type."""
    counts = summaries["edges"]
    owners = np.repeat(np.arange(len(counts)), counts)
    useful = np.zeros(len(counts), bool)
    useful[owners[(lowest[owners] <= edges) & (edges < highest[owners])]] = True
    if bin_params.missing_type == MISSING_NAN:
        useful |= (summaries["nans"] > 0) & (summaries["nans"] < len(bin_params.rows))

    # A feature whose sample fills just one bin keeps only its last edge, +inf.
    kept = edges[useful[owners] | (edges == np.inf)]
    counts = np.where(useful, counts, np.minimum(counts, 1))
    missing_type = np.where(useful, bin_params.missing_type, MISSING_NONE).astype(np.uint8)
    if bin_params.missing_type == MISSING_ZERO:
        missing_type[counts == 2] = MISSING_NONE  # as in LightGBM: one split, and no side to learn
        kept, counts = _fence_zero(kept, counts, missing_type == MISSING_ZERO)
    return kept, counts, missing_type


def _fence_zero(
    edges: HostArray, counts: HostArray, chosen: HostArray
) -> tuple[HostArray, HostArray]:
    """Give zero both its edges, or a sign that the sample lacks would be binned as missing."""
    features = np.flatnonzero(chosen)
    ends = np.cumsum(counts)[features]
    firsts = ends - counts[features]
    no_negatives = edges[firsts] == ZERO
    no_positives = edges[ends - 2] == -ZERO
    lacking = no_negatives | no_positives
    places = np.where(no_negatives, firsts, ends - 1)[lacking]
    edges = np.insert(edges, places, np.where(no_negatives, -ZERO, ZERO)[lacking])
    return edges, counts + np.bincount(features[lacking], minlength=len(counts))


def _categorical_bins(categories: HostArray, bin_params: BinParams) -> HostArray:
    """The categories that get bins, by feature and commonest first."""
    categories = categories[
        np.lexsort((categories["category"], -categories["count"], categories["feature"]))
    ]
    feature = categories["feature"]
    count = categories["count"]
    rows_before = np.concatenate([[0], np.cumsum(count, dtype=np.int64)])
    starts = np.searchsorted(feature, np.arange(len(bin_params.categorical) + 1))
    to_cover = np.diff(rows_before[starts]).astype(np.float32) * COVERAGE

    rank = np.arange(len(categories)) - starts[feature]
    covered = rows_before[:-1] - rows_before[starts[feature]]
    wanted = (covered < np.floor(to_cover.astype(np.float64) + 0.5)[feature]) | (
        rank + 1 < bin_params.max_bin[feature]
    )
    common = (count >= bin_params.min_data_in_bin) | (rank < 2)
    kept = wanted & common & (count < len(bin_params.rows))  # a constant needs no bin
    return np.asarray(categories[kept])
