"""Fixtures that run a test on each device. Without a GPU, "cuda" is the emulator.

A test sees a GPU only if it asks for one through a fixture, so `device="auto"` stays fast.
"""

import importlib
import zlib

import pytest

from tests.emulator import drain, has_gpu, install, machine

EMULATED = not has_gpu()
CPU_THREADS = 2
INSUFFICIENT_DRIVER = 35  # cudaErrorInsufficientDriver

collect_ignore = ["neighbours"]  # a suite of its own, which runs under the accelerator


def pytest_addoption(parser):
    parser.addoption("--thread-order", type=int, default=0, help="seed of the emulator's shuffle")
    parser.addoption("--no-races", action="store_true", help="turn the emulator's detector off")
    parser.addoption("--gpu-only", action="store_true", help="run only the tests that use a GPU")
    parser.addoption("--all-extras", action="store_true", help="fail where a package is missing")
    parser.addoption("--fuzz", default="0:24", help="the seeds of the fuzzers")
    parser.addoption("--rewrite-manual", action="store_true", help="update the samples' output")


def pytest_configure(config):
    machine.finds_races = not config.getoption("no_races")
    if config.getoption("all_extras"):  # GPU machines lack some packages, but CI must skip nothing
        pytest.importorskip = lambda name, **_: importlib.import_module(name)
    if EMULATED:
        install()


def _wants_gpu(test):
    return not {"device", "cuda", "cupy", "emulator"}.isdisjoint(test.fixturenames)


def pytest_collection_modifyitems(config, items):
    def uses_gpu(test):
        device = test.callspec.params.get("device") if hasattr(test, "callspec") else None
        return _wants_gpu(test) and device != "cpu"

    if config.getoption("gpu_only"):
        items[:] = filter(uses_gpu, items)


def _hide_gpus(patch):
    runtime = importlib.import_module("cupy").cuda.runtime

    def no_driver():
        raise runtime.CUDARuntimeError(INSUFFICIENT_DRIVER)

    patch.setattr(runtime, "getDeviceCount", no_driver)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook and not a fixture, so that it also covers the fixtures that outlive a test."""
    machine.reset(seed=zlib.crc32(item.nodeid.encode()) + item.config.getoption("thread_order"))
    with pytest.MonkeyPatch.context() as patch:
        if not _wants_gpu(item):
            _hide_gpus(patch)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A fault in work that nothing waited for fails the test that queued it."""
    try:
        return (yield)
    finally:
        drain()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture
def backend(request, device):
    return request.getfixturevalue(device)


@pytest.fixture
def cpu():
    backend = importlib.import_module("gpu_gbm.cpu_fallback").create(CPU_THREADS)
    with backend.active():
        yield backend


@pytest.fixture
def cuda():
    backend = importlib.import_module("gpu_gbm.cuda_kernels").create(0)
    with backend.active():
        yield backend


@pytest.fixture
def cupy():
    """The real module or the stand-in."""
    return importlib.import_module("cupy")


@pytest.fixture
def emulator():
    """The emulated machine: `counting()`, `cap_memory()`, `live_bytes` and `cards`."""
    if not EMULATED:
        pytest.skip("inspects the emulator, which a real GPU replaces")
    return machine


@pytest.fixture
def no_gpu(monkeypatch):
    """CuPy behaves as it does without a driver."""
    _hide_gpus(monkeypatch)
