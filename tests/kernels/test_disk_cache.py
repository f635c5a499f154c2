"""Trouble with numba's cache costs a compilation, and never the result."""

import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from gpu_gbm.cpu_fallback.jit import kernel


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Each call makes the kernel anew, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def make():
        def twice(number):
            return 2 * number

        return kernel(twice)

    return make


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_damaged_file_is_replaced(compiled, tmp_path, suffix, length):
    compiled()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:length])
    assert compiled()(2) == 4
    assert (later := compiled())(3) == 6
    assert later.stats.cache_hits


def test_a_full_disk(compiled, monkeypatch):
    def refuse(self, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert compiled()(2) == 4


def test_a_file_that_holds_another_variant_is_not_used(compiled, tmp_path):
    twice = compiled()
    twice(1), twice(0.5)
    of_integers, of_floats = sorted(tmp_path.rglob("*.nbc"))
    of_floats.write_bytes(of_integers.read_bytes())
    assert compiled()(0.25) == 0.5
