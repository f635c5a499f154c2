"""numba's disk cache, made so that trouble with it costs a compilation and never the fit."""

from contextlib import suppress
from typing import Any, override

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class DiskCache(FunctionCache):  # type: ignore[misc]
    @override
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own method first imports all that compiling needs, SciPy's linear algebra too.
        # That takes longer than loading every kernel, which needs only the runtime.
        rtsys.initialize(target_context)
        try:
            loaded = self._load_overload(sig, target_context)
        except Exception:  # noqa: BLE001 (a damaged pickle can raise anything)
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save different variants at once may give their files the same number.
        return loaded if loaded and loaded.signature.args == tuple(sig) else None

    @override
    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)
