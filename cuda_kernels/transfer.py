"""Uploads large host arrays at the speed of the bus.

A copy from ordinary memory is staged through pinned memory by one thread, which cannot keep the
bus busy. Here several threads each fill a pinned buffer and send it on a stream of their own.
"""

import math
from concurrent.futures import ThreadPoolExecutor

from gpu_gbm.backend.binning import readable_type
from gpu_gbm.backend.records import Array, HostArray

from .runtime import Gpu

THREADS = 8
PIECE_BYTES = 4 * 2**20


def upload(gpu: Gpu, array: HostArray, rows: HostArray | None = None) -> Array:
    """A copy of `array`, or of `array[rows]`, on the device, in its `readable_type`.

    A column-major matrix may stay column-major. The result is ready for the current stream.
    """
    dtype = readable_type(array.dtype)
    shape = array.shape if rows is None else (len(rows), *array.shape[1:])
    if math.prod(shape) * dtype.itemsize <= PIECE_BYTES:
        # CuPy reads pinned memory only when the stream gets there; a loader may have refilled it.
        return gpu.upload((array if rows is None else array[rows]).astype(dtype, copy=True))

    by_column = array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])
    result = gpu.xp.empty(shape, dtype, order="F" if by_column else "C")
    pieces = _pieces(shape, dtype.itemsize, by_column)
    ready = gpu.mark()  # queued work may still be using the memory that `result` was given

    def send(thread: int) -> None:
        stream = gpu.side_stream(after=ready)
        buffer = gpu.pinned(max(PIECE_BYTES, result[pieces[0]].nbytes))
        for piece in pieces[thread::THREADS]:
            target = result[piece].T if by_column else result[piece]
            staged = buffer[: target.nbytes].view(dtype).reshape(target.shape)
            values = array[piece] if rows is None else array[:, *piece[1:]][rows[piece[0]]]
            staged[...] = values.T if by_column else values
            gpu.send(staged, target, stream)

    with ThreadPoolExecutor(THREADS, initializer=gpu.claim_thread) as pool:
        list(pool.map(send, range(min(THREADS, len(pieces)))))
    return result


def _pieces(shape: tuple[int, ...], itemsize: int, by_column: bool) -> list[tuple[slice, ...]]:
    """Indices that cut an array into contiguous pieces, the first of which is the largest."""
    if not by_column:
        step = max(1, PIECE_BYTES // (math.prod(shape[1:]) * itemsize))
        return [(slice(row, row + step),) for row in range(0, shape[0], step)]
    height = min(shape[0], PIECE_BYTES // itemsize)
    width = PIECE_BYTES // (height * itemsize)
    return [
        (slice(row, row + height), slice(column, column + width))
        for column in range(0, shape[1], width)
        for row in range(0, shape[0], height)
    ]
