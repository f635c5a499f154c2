"""Makes `import lightgbm` give gpu_gbm.

`lightgbm_site` holds a package of that name and its metadata. With that folder first on the path,
imports, version checks and child processes all find it by Python's ordinary rules.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from gpu_gbm import devices
from gpu_gbm.errors import LightGBMError
from gpu_gbm.params import Params

SITE = str(Path(__file__).with_name("lightgbm_site"))


def accelerate() -> None:
    """Make `import lightgbm` give gpu_gbm, in this process and in those that it starts.

    Call it before anything imports LightGBM. Parameters then mean what LightGBM means by them, also
    in calls through `gpu_gbm` itself. One line on standard error names the device.

    Raises
    ------
    LightGBMError
        If the real LightGBM has already been imported.
    """
    if imported := sys.modules.get("lightgbm"):
        if getattr(imported, "accelerated", False):
            return
        raise LightGBMError(
            "LightGBM was imported before gpu_gbm could take its place, so nothing is accelerated. "
            "Restart Python or the notebook's kernel, and turn the accelerator on first."
        )
    sys.path.insert(0, SITE)
    import_module("lightgbm")
    _pass_on_and_announce()


def run(arguments: Sequence[str]) -> NoReturn:
    """Replace this process by `python ARGUMENTS` under the accelerator."""
    _pass_on_and_announce()
    os.execv(sys.executable, [sys.executable, *arguments])


def _pass_on_and_announce() -> None:
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join([SITE, inherited] if inherited else [SITE])
    # Standard output belongs to the program, and may be piped into another.
    line = f"[gpu_gbm] Standing in for LightGBM, on {devices.select(Params())}"
    print(line, file=sys.stderr, flush=True)
