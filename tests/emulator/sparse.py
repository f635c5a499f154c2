"""A stand-in for `cupyx.scipy.sparse`: its matrices' arrays, and nothing that needs cuSPARSE."""

from types import ModuleType

from .arrays import asarray


class _Matrix:
    """Made from a SciPy matrix of the same format."""

    def __init__(self, host):
        self.shape, self.dtype = host.shape, host.dtype
        for name in ("data", *self._index_arrays):
            setattr(self, name, asarray(getattr(host, name)))

    def tocsr(self, copy=False):
        raise ImportError("cuSPARSE is not installed")


sparse = ModuleType("cupyx.scipy.sparse", __doc__)
for _format, _arrays in {
    "csr": ("indices", "indptr"),
    "csc": ("indices", "indptr"),
    "coo": ("row", "col"),
}.items():
    _name = f"{_format}_matrix"
    setattr(sparse, _name, type(_name, (_Matrix,), {"format": _format, "_index_arrays": _arrays}))
