"""Libraries that build on LightGBM, at their usual jobs: `gpu-gbm run -m pytest tests/neighbours`.

The accelerator holds for a whole process, so this is a suite of its own. Its tests are ordinary
LightGBM programs. Without `gpu-gbm run`, all but the one that asks for the accelerator pass too.
"""
