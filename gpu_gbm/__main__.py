"""`python -m gpu_gbm` is the command `gpu-gbm`."""

from gpu_gbm.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
