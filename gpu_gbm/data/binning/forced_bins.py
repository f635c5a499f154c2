"""The bins of the features that `forcedbins_filename` gives edges, by LightGBM's rules.

The forced edges and those of zero cut a feature's sample into stretches. Each gets its share of the
remaining bins, and the back end divides it as it would a whole feature.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gpu_gbm import log
from gpu_gbm.backend import Backend
from gpu_gbm.backend.binning import REQUEST, ZERO, FoundBins
from gpu_gbm.backend.records import HostArray
from gpu_gbm.data import json_settings
from gpu_gbm.data.binning.sources import Dense, Sparse
from gpu_gbm.data.by_name import ColumnFinder
from gpu_gbm.errors import InputError
from gpu_gbm.model.forest import MISSING_NAN, MISSING_ZERO

PARAMETER = "forcedbins_filename"

type ForcedEdges = Mapping[int, Sequence[float]]  # by feature, in the file's order


def read_forced_edges(path: str, columns: ColumnFinder) -> ForcedEdges:
    entries = json_settings.read_json(PARAMETER, path)
    if not isinstance(entries, list):
        raise InputError(f"{PARAMETER} {path} must hold a list, with an object for each feature.")
    edges: dict[int, list[float]] = {}
    for number, entry in enumerate(entries):
        where = f"{PARAMETER} {path}: entry {number}"
        json_settings.require_keys(entry, where, ("feature", "bin_upper_bound"))
        own = edges.setdefault(json_settings.feature_of(entry, where, columns), [])
        if not isinstance(bounds := entry["bin_upper_bound"], list):
            raise InputError(f"{where} needs a list as its bin_upper_bound, not {bounds!r}.")
        own += [json_settings.finite_number(bound, f"{where}: each bound") for bound in bounds]
    return {feature: list(dict.fromkeys(own)) for feature, own in edges.items() if own}


def with_forced_edges(
    found: FoundBins,
    forced: ForcedEdges,
    sample: Dense | Sparse,
    rows: HostArray,
    requests: HostArray,
    min_data_in_bin: int,
    missing_type: int,
) -> FoundBins:
    """`found`, with other edges for the `forced` features."""
    summaries = found.summaries.copy()
    edges = np.split(found.edges, np.cumsum(summaries["edges"])[:-1])
    for feature, given in forced.items():
        if requests["categorical"][feature]:
            log.warning(f"Feature {feature} is categorical, so its forced bins are ignored.")
            continue
        values = sample.host_entries(rows, np.array([feature]))[1].astype(np.float64)
        nonzeros = np.sort(values[np.abs(values) > ZERO])
        nans = int(summaries["nans"][feature])
        budget = int(requests["budget_with_nan" if nans else "budget"][feature])
        fixed = _fixed_edges(feature, given, nonzeros, budget)
        zeros = len(rows) - len(nonzeros) - (nans if missing_type == MISSING_NAN else 0)
        values = np.insert(nonzeros, np.searchsorted(nonzeros, 0), np.zeros(zeros))
        own = _fill_in(sample.backend, fixed, values, budget - len(fixed), min_data_in_bin)
        if missing_type == MISSING_ZERO and len(own) > 2:
            own = np.union1d(own, [-ZERO, ZERO])  # no other value may share the missing bin
        edges[feature], summaries["edges"][feature] = own, len(own)
    return FoundBins(summaries, np.concatenate(edges), found.categories)


def _fixed_edges(
    feature: int, given: Sequence[float], nonzeros: HostArray, budget: int
) -> list[float]:
    """Those of zero and +inf, and as many of the `given` as fit."""
    of_zero = [edge for edge in (-ZERO, ZERO) if np.any(np.sign(nonzeros) == np.sign(edge))]
    fixed = [*of_zero[: budget - 1], math.inf]
    wanted = [edge for edge in given if abs(edge) > ZERO]
    if len(wanted) > (room := budget - len(fixed)):
        log.warning(
            f"Feature {feature} keeps only the first {room} of its {len(wanted)} forced bins. "
            "Raise max_bin."
        )
    return sorted(fixed + wanted[:room])


def _fill_in(
    backend: Backend, fixed: list[float], values: HostArray, free: int, min_data_in_bin: int
) -> HostArray:
    """The `fixed` edges, and up to `free` others among the sorted `values`."""
    added: list[float] = []
    for number, stretch in enumerate(np.split(values, np.searchsorted(values, fixed[:-1]))):
        cuts = free - len(added)
        if number < len(fixed) - 1:
            cuts = min(cuts, int(len(stretch) * free / max(len(values), 1) + 0.5))
        if cuts and len(stretch) and stretch[0] != stretch[-1]:
            request = np.array([(False, cuts + 2, cuts + 2)], REQUEST)  # one bin is for zero
            starts, own = map(backend.to_device, (np.array([0, len(stretch)]), stretch))
            edges = backend.binning.find_bins_in_lists(starts, own, request, min_data_in_bin).edges
            added += edges[:-1][np.abs(edges[:-1]) > ZERO].tolist()
    return np.unique(fixed + added)
