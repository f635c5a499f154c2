"""Devices, streams, events and graphs. All work runs at once, so ordering errors do not show."""

from . import real
from .machine import EmulatorError, machine

INVALID_DEVICE = 101  # cudaErrorInvalidDevice


def _card(index):
    if not 0 <= index < len(machine.cards):
        raise real.cupy.cuda.runtime.CUDARuntimeError(INVALID_DEVICE)
    return machine.cards[index]


def device_properties(index):
    card = _card(index)
    major, minor = divmod(card.architecture, 10)
    name, memory = card.name.encode(), machine.total_bytes
    return {"name": name, "major": major, "minor": minor, "totalGlobalMem": memory}


def pci_bus_id(index):
    _card(index)
    return f"0000:{index + 1:02X}:00.0"


class Device:
    def __init__(self, device=None):
        self.id = machine.current.device if device is None else int(device)
        self._outer = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        self._outer.append(machine.current.device)
        return self.use()

    def __exit__(self, *_):
        machine.current.device = self._outer.pop()

    def use(self):
        _card(self.id)
        machine.current.device = self.id
        return self

    def synchronize(self):
        machine.wait()

    @property
    def compute_capability(self):
        return str(_card(self.id).architecture)

    @property
    def attributes(self):
        card = _card(self.id)
        return {
            "MultiProcessorCount": card.multiprocessors,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": card.threads_per_multiprocessor,
            "MaxSharedMemoryPerBlock": 48 * 1024,
            "MaxSharedMemoryPerBlockOptin": card.shared_bytes,
            "WarpSize": 32,
        }


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False):
        pass

    def record(self, stream=None):
        machine.perform("an event")

    def synchronize(self):
        machine.wait()


class Graph:
    def __init__(self, launches):
        self._launches = launches

    def launch(self, stream=None):
        machine.perform("a graph launch", graph_launches=1, graph_kernels=len(self._launches))
        for launch in self._launches:
            launch()


class Stream:
    done = True

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)

    def __enter__(self):
        machine.current.stream_blocks += (self,)
        return self.use()

    def __exit__(self, *_):
        machine.current.stream_blocks = machine.current.stream_blocks[:-1]
        machine.current.stream = machine.current.stream_blocks[-1]

    def use(self):
        machine.current.stream = self
        return self

    def synchronize(self):
        machine.wait()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        machine.perform("an event")

    def is_capturing(self):
        return machine.current.capture is not None and self is current_stream()

    def begin_capture(self, mode=None):
        if not self.ptr or self is not current_stream():
            raise EmulatorError("only a current stream other than the default one can capture")
        machine.perform("another capture")
        machine.current.capture = []

    def end_capture(self):
        launches, machine.current.capture = machine.current.capture, None
        return Graph(launches)


Stream.null = Stream(null=True)


def current_stream(device_id=-1):
    return machine.current.stream or Stream.null
