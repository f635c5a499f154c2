"""Device memory: host buffers that are counted, poisoned and guarded."""

import numpy as np

from . import real
from .machine import EmulatorError, machine

ALIGNMENT = 512  # CuPy's pool aligns and rounds to this
GUARD_BYTES = 256
POISON = np.uint64(0xFFF7A5A5FFA5A5A5)  # NaN as a float, negative as an integer
_GUARD = b"\xa5" * GUARD_BYTES


class Allocation:
    """Starts out as poison and ends as poison, which shows unwritten and dangling memory."""

    _charged = 0

    def __init__(self, size):
        machine.perform("an allocation")
        rounded = -(-size // ALIGNMENT) * ALIGNMENT
        if machine.live_bytes + rounded > machine.total_bytes:
            raise real.cupy.cuda.memory.OutOfMemoryError(rounded, machine.live_bytes)
        self._words = np.full((rounded + ALIGNMENT + 2 * GUARD_BYTES) // 8, POISON)
        buffer = self._words.view(np.uint8)
        start = GUARD_BYTES + -(buffer.ctypes.data + GUARD_BYTES) % ALIGNMENT
        self.bytes = buffer[start : start + size]
        self.address = buffer.ctypes.data + start
        self.device = machine.current.device
        self._guards = buffer[start - GUARD_BYTES : start], buffer[start + size :][:GUARD_BYTES]
        for guard in self._guards:
            guard.data[:] = _GUARD
        self._charged = rounded
        machine.note_allocation(rounded)

    def __del__(self):
        if self._charged:
            machine.live_bytes -= self._charged
            self._words.fill(POISON)

    def holds(self, array):
        return array.base is self._words

    def check_guards(self, who):
        if any(guard.tobytes() != _GUARD for guard in self._guards):
            raise EmulatorError(f"{who}: a write outside an array of {len(self.bytes)} bytes")

    def check_device(self, who):
        if self.device != machine.current.device:
            raise ValueError(
                f"{who}: the array is on device {self.device}, "
                f"but the current device is {machine.current.device}"
            )


class MemoryPool:
    """Frees at once, so it never holds idle blocks."""

    def used_bytes(self):
        return machine.live_bytes

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        machine.wait()


def memory_info():
    return machine.total_bytes - machine.live_bytes, machine.total_bytes


def alloc_pinned_memory(size):
    machine.perform("an allocation")
    return bytearray(b"\xa5") * size
