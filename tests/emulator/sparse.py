"""A stand-in for `cupyx.scipy.sparse`: its matrices' arrays, and nothing that needs cuSPARSE."""

from types import ModuleType

from .arrays import asarray


class _Matrix:
    """Made from a SciPy matrix of the same format, or from (data, indices, indptr) and a shape."""

    def __init__(self, source, shape=None):
        names = ("data", *self._index_arrays)
        arrays = source if shape else [getattr(source, name) for name in names]
        for name, array in zip(names, arrays, strict=True):
            setattr(self, name, asarray(array))
        self.shape, self.dtype = shape or source.shape, self.data.dtype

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
