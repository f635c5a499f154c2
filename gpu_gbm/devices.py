"""Picks the device to run on, and loads its back end."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import override

from gpu_gbm.backend import Backend
from gpu_gbm.errors import DeviceError, InputError
from gpu_gbm.params import Params

_DEVICE = re.compile(r"auto|cpu|(?:cuda|gpu)(?::(?P<index>\d+))?")
_INSTALL = "install gpu_gbm with its extra cuda12 or cuda13, to match the driver"
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # v2, then v1

default_gpu = 0  # where neither the parameters nor the input name one
_gpu_users: set[int] = set()  # this process, or the one it was forked from, once it has used CUDA


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str  # why this device, for people

    @override
    def __str__(self) -> str:
        return f"{self.backend.name} ({self.backend.description}), because {self.reason}"


def select(params: Params, input_gpu: int | None = None) -> Choice:
    """The device that `params` ask for. `input_gpu` is the GPU that holds the input, if any."""
    device = _DEVICE.fullmatch(params.device_type.lower())
    if device is None:
        raise InputError(
            f"Parameter device_type must be auto, cpu, cuda or cuda:N, not {params.device_type!r}."
        )
    asked = f"device_type is {device[0]}"
    if device[0] == "cpu":
        return Choice(cpu(params.num_threads), asked)

    index = _gpu_index(device["index"], params.gpu_device_id)
    if listed := params.gpu_device_id_list:
        if min(listed) < 0 or len(set(listed)) < len(listed):
            raise InputError(f"gpu_device_id_list must name distinct GPUs, not {list(listed)}.")
        if index not in (None, *listed):
            raise InputError(f"GPU {index} is asked for, but gpu_device_id_list is {list(listed)}.")
        index = listed[0] if index is None else index
    reason = "it holds the input" if input_gpu is not None and index is None else None
    try:
        backend = _gpu(next(gpu for gpu in (index, input_gpu, default_gpu) if gpu is not None))
    except DeviceError as error:
        # Only a GPU that nobody pointed at may give way to the CPU.
        if device[0] == "auto" and index is None and input_gpu is None:
            return Choice(cpu(params.num_threads), f"no GPU is usable: {error}")
        raise DeviceError(
            f"The GPU cannot be used: {error}. To run without it, set device_type='cpu'."
        ) from error
    return Choice(backend, reason or ("a GPU is usable" if device[0] == "auto" else asked))


def select_all(params: Params, input_gpu: int | None = None) -> list[Backend]:
    """The devices to train on, of which the first is that of `select`."""
    first = select(params, input_gpu).backend
    if first.name == "cpu":
        return [first]
    listed = params.gpu_device_id_list
    if listed and params.num_gpu not in (1, len(listed)):
        raise InputError(f"num_gpu={params.num_gpu} contradicts gpu_device_id_list={list(listed)}.")
    if params.num_gpu > (visible := len(gpu_addresses())):
        raise DeviceError(f"num_gpu is {params.num_gpu}, but CUDA sees only {visible}.")
    others = [index for index in listed or range(visible) if f"cuda:{index}" != first.name]
    try:
        return [first, *map(_gpu, others if listed else others[: params.num_gpu - 1])]
    except DeviceError as error:
        raise DeviceError(
            f"One of the GPUs cannot be used: {error}. gpu_device_id_list says which to use."
        ) from error


def cpu(threads: int = 0) -> Backend:
    """The CPU back end; 0 threads or fewer means all that the process may use."""
    create = import_module("gpu_gbm.cpu_fallback").create
    backend: Backend = create(threads if threads > 0 else usable_cores())
    return backend


def takes_any_gpu(params: Params) -> bool:
    """Whether `params` allow a GPU and do not say which."""
    is_named = params.gpu_device_id >= 0 or params.gpu_device_id_list
    return params.device_type.lower() in ("auto", "cuda", "gpu") and not is_named


def gpu_addresses() -> list[str]:
    """For each GPU that this process sees, a name that is the same in every process."""
    with suppress(ImportError, RuntimeError):  # no CuPy, or no driver
        return list(import_module("gpu_gbm.cuda_kernels").Gpu.addresses())
    return []


def forked_from_gpu() -> bool:
    """Whether this process is a fork of one that had used CUDA, which leaves it unusable here."""
    return bool(_gpu_users) and os.getpid() not in _gpu_users


def _gpu(index: int) -> Backend:
    if forked_from_gpu():
        raise DeviceError("CUDA does not survive a fork; start the process with 'spawn'")
    try:
        backend: Backend = import_module("gpu_gbm.cuda_kernels").create(index)
    except ImportError as error:
        raise DeviceError(f"CuPy cannot be imported ({error}); {_INSTALL}") from error
    _gpu_users.add(os.getpid())
    return backend


def _gpu_index(suffix: str | None, gpu_device_id: int) -> int | None:
    if suffix is None:
        return gpu_device_id if gpu_device_id >= 0 else None
    if gpu_device_id >= 0 and gpu_device_id != int(suffix):
        raise InputError(f"device_type=cuda:{suffix} contradicts gpu_device_id={gpu_device_id}.")
    return int(suffix)


def usable_cores() -> int:
    """The cores in this process's affinity mask, capped by its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cores, _quota(_CGROUP) or cores)


@cache
def _quota(cgroup: Path) -> int | None:
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            words = " ".join((cgroup / file).read_text(encoding="ascii") for file in files).split()
            quota, period = map(int, words)
            if quota > 0:
                return -(-quota // period)
    return None
