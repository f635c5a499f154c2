"""LightGBM's three ways for workers to grow one tree together.

Each takes the place of an expansion step's search for the best splits. All else is the grower's,
which runs alike on every worker: they see the same splits, so they make the same plans.
"""

from collections.abc import Sequence
from typing import Any, Protocol, override

import numpy as np

from gpu_gbm.backend.binning.binned import Layout
from gpu_gbm.backend.binning.bundling import starts_of
from gpu_gbm.backend.records import Array, HostArray
from gpu_gbm.backend.tree.grower import GrowthSettings
from gpu_gbm.backend.tree.state import BUILD, SPLIT, STORED, SUBTRACT, SUMS
from gpu_gbm.backend.tree.workspace import Workspace


class PausedStep(Protocol):
    """A grower, paused after it has built an expansion step's histograms."""

    xp: Any

    def read(self, buffer: str, tree: int, first: int, last: int) -> HostArray:
        """A copy of some entries of one tree's part of the workspace."""

    def write(self, buffer: str, tree: int, first: int, entries: HostArray) -> None: ...

    def channels(self) -> Sequence[Array]:
        """The pool's sums, each as [tree * slots + slot, histogram bin]."""

    def find_best_splits(self, params: HostArray) -> None: ...


class FeatureParallel:
    """Every worker has all rows, and builds and searches its share of the features."""

    def __init__(self, layout: Layout, settings: GrowthSettings, workspace: Workspace) -> None:
        self._comm = settings.comm
        self._params = settings.params
        self._features = layout.features
        self._workspace = workspace
        self._top_k = settings.top_k

    def search(self, paused: PausedStep, job_counts: Sequence[int]) -> None:
        """Leave each job's best split among its candidates."""
        jobs = [paused.read("jobs", tree, 0, count) for tree, count in enumerate(job_counts)]
        self._search(paused, jobs)

    def _search(self, paused: PausedStep, jobs: Sequence[HostArray]) -> None:
        paused.find_best_splits(self._params)
        found = [
            [paused.read(name, tree, 0, len(own)) for name in ("candidates", "candidate_sets")]
            for tree, own in enumerate(jobs)
        ]
        offers = self._comm.allgather([_best(*tiles) for tiles in found])
        for tree, (splits, sets) in enumerate(found):
            by_worker = zip(*(offer[tree] for offer in offers), strict=True)
            splits["gain"] = 0
            splits[:, :1], sets[:, :1] = _best(*(np.hstack(parts) for parts in by_worker))
            paused.write("candidates", tree, 0, splits)
            paused.write("candidate_sets", tree, 0, sets)

    def _slots(self, tree: int, jobs: HostArray) -> HostArray:
        slots: HostArray = tree * int(self._workspace.sizes["slots"][0]) + jobs["slot"]
        return slots


def _best(splits: HostArray, sets: HostArray) -> tuple[HostArray, HostArray]:
    """Each job's best split and its set, from arrays [job, offer], as arrays [job, 1]."""
    best = np.lexsort((splits["order"], splits["feature"], -splits["gain"]))[:, :1]
    jobs = np.arange(len(splits))[:, None]
    return splits[jobs, best].astype(SPLIT), sets[jobs, best]


class DataParallel(FeatureParallel):
    """Workers have different rows. Each gets and searches the sums for its share of features."""

    @override
    def _search(self, paused: PausedStep, jobs: Sequence[HostArray]) -> None:
        built = [self._slots(tree, own[own["mode"] == BUILD]) for tree, own in enumerate(jobs)]
        if len(slots := np.concatenate(built)):
            xp = paused.xp
            channels = paused.channels()
            shares = self._workspace.shares
            slots = xp.asarray(slots)
            local = xp.stack([channel[slots] for channel in channels])
            sums = self._comm.reduce_scatter([local[:, :, share] for share in shares])
            for channel, summed in zip(channels, sums, strict=True):
                channel[slots, shares[self._comm.rank]] = summed
        super()._search(paused, jobs)


class Voting(FeatureParallel):
    """Workers have different rows and keep their own histograms, but for `top_k` features."""

    def __init__(self, layout: Layout, settings: GrowthSettings, workspace: Workspace) -> None:
        super().__init__(layout, settings, workspace)
        self._local_sums: dict[tuple[int, int], HostArray] = {}  # by tree and node
        self._voting_params = params = settings.params.copy()
        params["is_voting"] = True
        params["min_sum_hessian_in_leaf"] /= self._comm.count
        params["min_estimated_data"] //= self._comm.count
        # A worker bears its share of a feature's penalties, and the split's for its own rows.
        params["cegb_tradeoff"] /= self._comm.count
        params["cegb_penalty_split"] *= self._comm.count
        for name in ("min_data_in_leaf", "min_data_per_group"):
            params[name] = np.maximum(params[name] // self._comm.count, 1)

    @override
    def _search(self, paused: PausedStep, jobs: Sequence[HostArray]) -> None:
        growing = {tree: own for tree, own in enumerate(jobs) if len(own)}
        ballots = self._comm.allgather(self._vote(paused, growing))
        slots, hist_bins = [], []
        for tree, own in growing.items():
            elected = self._elect([ballot[tree] for ballot in ballots])
            gains = np.full((len(own), len(self._features)), -1.0)
            np.put_along_axis(gains, elected, 0, axis=1)
            paused.write("feature_gains", tree, 0, gains)
            own["mode"][own["mode"] == SUBTRACT] = STORED
            paused.write("jobs", tree, 0, own)

            searched = own["search"] != 0
            features = self._features[elected[searched].ravel()]
            sizes = features["bins"] - (features["most_freq_bin"] >= 0)
            starts = features["first_hist_bin"] - starts_of(np, sizes)[:-1]
            hist_bins.append(np.repeat(starts, sizes) + np.arange(sizes.sum()))
            slots.append(
                np.repeat(np.repeat(self._slots(tree, own[searched]), elected.shape[1]), sizes)
            )

        # The winners' histogram bins hold everyone's sums for one search, and then this worker's
        # again.
        xp = paused.xp
        channels = paused.channels()
        places = xp.asarray(np.concatenate(slots)), xp.asarray(np.concatenate(hist_bins))
        local = xp.stack([channel[places] for channel in channels])
        summed = local.copy()
        self._comm.allreduce(summed)
        for channel, sums in zip(channels, summed, strict=True):
            channel[places] = sums
        paused.find_best_splits(self._params)
        for channel, sums in zip(channels, local, strict=True):
            channel[places] = sums

    def _vote(
        self, paused: PausedStep, jobs: dict[int, HostArray]
    ) -> dict[int, tuple[HostArray, HostArray]]:
        """Search this worker's own histograms, for each job's best features and their merits."""
        nodes, shares = {}, {}
        for tree, own in jobs.items():
            first = int(own["node"][0])  # an expansion step's nodes are neighbours
            nodes[tree] = paused.read("nodes", tree, first, first + len(own))
            local = nodes[tree].copy()
            local["sums"] = self._sums_here(paused, tree, own, local["parent"])
            shares[tree] = local["sums"]["n"] / np.maximum(nodes[tree]["sums"]["n"], 1)
            paused.write("nodes", tree, first, local)
            paused.write("feature_gains", tree, 0, np.zeros((len(own), len(self._features))))
        paused.find_best_splits(self._voting_params)

        ballot = {}
        for tree, own in jobs.items():
            paused.write("nodes", tree, int(own["node"][0]), nodes[tree])
            merits = paused.read("feature_gains", tree, 0, len(own)) * shares[tree][:, None]
            best = self._top(merits)
            ballot[tree] = best.astype(np.int32), np.take_along_axis(merits, best, axis=1)
        return ballot

    def _sums_here(
        self, paused: PausedStep, tree: int, jobs: HostArray, parents: HostArray
    ) -> HostArray:
        """The sums of each job's node over this worker's rows."""
        sums = paused.read("local_sums", tree, 0, len(jobs))
        paused.write("local_sums", tree, 0, np.zeros(len(jobs), SUMS))
        for index, (node, mode) in enumerate(jobs[["node", "mode"]].tolist()):
            if mode == STORED:
                sums[index] = self._local_sums[tree, node]
            elif mode == SUBTRACT:
                parent = self._local_sums[tree, int(parents[index])]
                for field in "ghn":
                    sums[field][index] = parent[field] - sums[field][index ^ 1]
            self._local_sums[tree, node] = sums[index]
        return sums

    def _elect(self, ballots: Sequence[tuple[HostArray, HostArray]]) -> HostArray:
        """A feature's merit is the highest that any worker gives it."""
        jobs = np.arange(len(ballots[0][0]))[:, None]
        merits = np.zeros((len(jobs), len(self._features)))
        for features, own in ballots:
            merits[jobs, features] = np.maximum(merits[jobs, features], own)
        return self._top(merits)

    def _top(self, merits: HostArray) -> HostArray:
        useful = np.flatnonzero(self._workspace.scheduler.useful)
        return useful[np.argsort(-merits[:, useful], axis=1, kind="stable")[:, : self._top_k]]


def learner_for(
    layout: Layout, settings: GrowthSettings, workspace: Workspace
) -> FeatureParallel | None:
    kinds = {"feature": FeatureParallel, "data": DataParallel, "voting": Voting}
    return (
        kinds[settings.learner](layout, settings, workspace) if settings.learner in kinds else None
    )
