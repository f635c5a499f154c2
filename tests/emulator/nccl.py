"""Stands in for `cupy.cuda.nccl`, with threads for ranks. A call waits for the others at once."""

import ctypes
import threading
import uuid

import numpy as np

from .machine import EmulatorError, machine

available = True
NCCL_SUM = 0
NCCL_UINT8, NCCL_INT32, NCCL_UINT32, NCCL_INT64, NCCL_UINT64 = range(1, 6)
_TYPES = dict(enumerate(["u1", "i4", "u4", "i8", "u8"], 1))
_meetings = {}


class NcclError(RuntimeError):
    pass


def get_unique_id():
    return uuid.uuid4().bytes


def _memory(address, count, datatype):
    dtype = np.dtype(_TYPES[datatype])
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


class NcclCommunicator:
    """As in NCCL, `abort` frees only its own rank: the others wait until they are aborted too."""

    def __init__(self, ndev, commId, rank):
        self._count, self._rank, self._calls, self._aborted = ndev, rank, 0, False
        self._changed, self._posts = _meetings.setdefault(commId, (threading.Condition(), {}))
        if len(set(self._meet("init", machine.current.device))) < ndev:
            raise NcclError("NCCL_ERROR_INVALID_USAGE: two ranks have the same GPU")

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):  # noqa: N802
        sent = self._meet(("allReduce", count, datatype), _memory(sendbuf, count, datatype).copy())
        _memory(recvbuf, count, datatype)[:] = _reduced(sent, op)

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):  # noqa: N802
        own = _memory(sendbuf, self._count * recvcount, datatype).reshape(self._count, -1)
        sent = self._meet(("reduceScatter", recvcount, datatype), own.copy())
        _memory(recvbuf, recvcount, datatype)[:] = _reduced(sent, op)[self._rank]

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):  # noqa: N802
        sent = self._meet(("allGather", count, datatype), _memory(sendbuf, count, datatype).copy())
        _memory(recvbuf, self._count * count, datatype)[:] = np.concatenate(sent)

    def check_async_error(self):
        pass

    def abort(self):
        with self._changed:
            self._aborted = True
            self._changed.notify_all()

    def _meet(self, call, values):
        with self._changed:
            self._calls += 1
            self._posts.pop(self._calls - 2, None)
            posts = self._posts.setdefault(self._calls, {})
            posts[self._rank] = call, values
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._aborted or len(posts) == self._count)
        if self._aborted:
            raise NcclError("the communicator was aborted")
        if any(other != call for other, _ in posts.values()):
            raise EmulatorError(f"the ranks make different NCCL calls, among them {call}")
        return [posts[rank][1] for rank in range(self._count)]


def _reduced(sent, op):
    return {NCCL_SUM: np.add}[op].reduce(sent)
