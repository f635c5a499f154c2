"""Runs Python in a process of its own, on the CPU and with this checkout."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = str(Path(__file__).parents[2])


def python(*arguments, status=0, **options):
    environment = os.environ | {"PYTHONPATH": CHECKOUT, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, check=False, **options
    )
    assert done.returncode == status, done.stderr
    return done
