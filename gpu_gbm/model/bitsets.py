"""Converts between sets of small integers and runs of 32-bit words."""

import numpy as np

from gpu_gbm import limits
from gpu_gbm.backend.records import HostArray
from gpu_gbm.model.forest import run_starts

WORD_BITS = 32


def pack(members: HostArray, sizes: HostArray, highest: HostArray) -> tuple[HostArray, HostArray]:
    """Set i has the next `sizes[i]` members and room up to `highest[i]`.

    Returns all the words, and where each set's begin followed by their number.
    """
    starts = run_starts(highest // WORD_BITS + 1)
    limits.CATEGORY_WORDS.check(int(starts[-1]))
    words = np.zeros(starts[-1], np.uint32)
    word, bit = np.divmod(members, WORD_BITS)
    np.bitwise_or.at(words, np.repeat(starts[:-1], sizes) + word, (1 << bit).astype(np.uint32))
    return words, starts


def unpack(words: HostArray, starts: HostArray) -> tuple[HostArray, HostArray]:
    """The inverse of `pack`: the members, ascending within each set, and each set's size."""
    filled = np.flatnonzero(words)
    bits = np.unpackbits(words[filled].astype("<u4").view(np.uint8), bitorder="little")
    nth_filled, bit = np.divmod(np.flatnonzero(bits), WORD_BITS)
    word = filled[nth_filled]
    owner = np.searchsorted(starts, word, side="right") - 1
    return (word - starts[owner]) * WORD_BITS + bit, np.bincount(owner, minlength=len(starts) - 1)
