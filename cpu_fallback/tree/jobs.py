"""Decides how each node gets its histogram, and which histograms stay in the pool."""

from typing import Any, NamedTuple

from gpu_gbm.backend.records import HostArray
from gpu_gbm.backend.tree.state import BUILD, DIRECT, SKIP, SUBTRACT

from ..jit import helper
from .gain import Sums, minus, read_sums


class Limits(NamedTuple):
    params: Any
    sizes: Any
    state: Any


@helper
def can_split(limits: Limits, sums: Sums, depth: int) -> bool:
    params = limits.params
    hessian = sums[1] * limits.state.hessian_scale
    is_large = (
        sums[2] // 2 >= params.min_data_in_leaf and hessian >= 2 * params.min_sum_hessian_in_leaf
    )
    return bool((is_large or depth < params.forced_depth) and depth < params.max_depth)


@helper
def mode_from_rows(limits: Limits, sums: Sums, depth: int) -> int:
    """How a node gets a histogram from its own rows. Outliers can only be added in the pool."""
    if not can_split(limits, sums, depth):
        return SKIP
    is_small = sums[2] <= limits.sizes.direct_rows
    return DIRECT if is_small and not limits.state.has_outliers else BUILD


@helper
def child_sums(node: Any, side: int) -> Sums:
    left = read_sums(node.split.left)
    return minus(read_sums(node.sums), left) if side else left


@helper
def _larger_side(node: Any) -> int:
    return 1 if 2 * node.split.left.n < node.sums.n else 0


@helper
def child_mode(limits: Limits, parent: Any, side: int) -> int:
    if parent.slot >= 0:
        return SUBTRACT if side == _larger_side(parent) else BUILD
    return mode_from_rows(limits, child_sums(parent, side), parent.depth + 1)


@helper
def keeps_slot(limits: Limits, node: Any, root: Any) -> bool:
    """A histogram is kept if subtracting from it will pay, and the node has enough of the rows.

    So few nodes do that the pool always has two free slots, and nothing is ever evicted.
    """
    if node.split.gain <= 0 or node.sums.n * limits.sizes.kept_slots < root.sums.n:
        return False
    return mode_from_rows(limits, child_sums(node, _larger_side(node)), node.depth + 1) == BUILD


@helper
def add_job(limits: Limits, job: Any, id_: int, node: Any, free_slots: HostArray) -> None:
    """Complete a job whose mode is set, and give its node a slot if it needs a new one."""
    state = limits.state
    job.node = id_
    job.search = can_split(limits, read_sums(node.sums), node.depth + 0)
    state.jobs += 1
    if job.mode == BUILD:
        state.free_slots -= 1
        node.slot = free_slots[state.free_slots]
    job.slot = node.slot


@helper
def cut_jobs(limits: Limits, nodes: HostArray, jobs: HostArray) -> None:
    """Cut the jobs' rows into chunks that keep the threads busy."""
    sizes = limits.sizes
    state = limits.state
    total = 0
    for index in range(len(jobs)):
        if jobs[index].mode == BUILD:
            total += nodes[jobs[index].node].sums.n
    waves = total // (sizes.max_chunk * sizes.chunks_in_flight) + 1
    chunk_rows = max(total // (waves * sizes.chunks_in_flight) + 1, sizes.min_chunk)
    for index in range(len(jobs)):
        job = jobs[index]
        job.chunks = -(-nodes[job.node].sums.n // chunk_rows) if job.mode == BUILD else 0
        job.first_chunk = state.job_chunks
        state.job_chunks = state.job_chunks + job.chunks
        has_writers = job.chunks > 1 or state.has_outliers != 0 or sizes.always_adds != 0
        job.accumulates = job.mode == BUILD and has_writers
