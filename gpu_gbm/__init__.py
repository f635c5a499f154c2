"""LightGBM's algorithm, rebuilt for the GPU."""

from pathlib import Path

# A wheel has the two back ends inside this package; a checkout has them beside it.
if not Path(__path__[0], "cpu_fallback").is_dir():
    __path__.append(str(Path(__path__[0]).parent))
