"""Counts each node's rows that have not paid for a feature, for CEGB's lazy penalty."""

import numpy as np

from gpu_gbm.backend.records import HostArray

from ..jit import kernel
from .state import Rows, rows_of

LOW_BITS = 0x0101010101010101  # of each byte
BYTE_ROWS = 255  # the most that a byte can count


@kernel
def count_unpaid(
    nodes: HostArray,
    jobs: HostArray,
    rows: Rows,
    unpaid: HostArray,
    begin: int,
    end: int,
    counts: HostArray,
) -> None:
    """Add to `counts[job, feature]` for a share of each job's rows, in a group of one tree.

    The share is that of `begin` to `end` in the sample. One addition counts eight features, each
    in its own byte. A node's rows have all paid for the features on its path.
    """
    for index in range(len(jobs)):
        id_ = jobs[index].node + 0
        own = rows_of(rows, 0, id_, nodes[id_])
        own = own[len(own) * begin // len(rows.sample) : len(own) * end // len(rows.sample)]
        for first in range(0, len(own) * jobs[index].search, BYTE_ROWS):
            batch = own[first : first + BYTE_ROWS]
            for word in range(len(unpaid)):
                for bit in range(8):
                    packed = np.int64(0)
                    for at in range(len(batch)):
                        packed += np.int64(unpaid[word, np.uint32(batch[at])]) >> bit & LOW_BITS
                    for feature in range(64 * word + bit, min(64 * word + 64, counts.shape[1]), 8):
                        counts[index, feature] += packed & BYTE_ROWS
                        packed >>= 8
        while id_:
            id_ = nodes[id_].parent + 0
            counts[index, nodes[id_].split.feature] = 0
