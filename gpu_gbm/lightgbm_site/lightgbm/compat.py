"""What programs import from LightGBM's module for optional libraries."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

SKLEARN_INSTALLED = True
PANDAS_INSTALLED = find_spec("pandas") is not None

_IMPORTED = {  # on first use
    "LGBMNotFittedError": ("sklearn.exceptions", "NotFittedError"),
    "concat": ("pandas", "concat"),
    "pd_CategoricalDtype": ("pandas", "CategoricalDtype"),
    "pd_DataFrame": ("pandas", "DataFrame"),
    "pd_Series": ("pandas", "Series"),
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED:
        raise AttributeError(f"module 'lightgbm.compat' has no attribute {name!r}")
    module, attribute = _IMPORTED[name]
    return getattr(import_module(module), attribute)
