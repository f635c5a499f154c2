"""The errors that gpu_gbm raises on purpose."""

from typing import override


class LightGBMError(Exception):
    """The base of gpu_gbm's errors, under the name that LightGBM scripts catch."""


class InputError(LightGBMError, ValueError):
    """Data, a parameter or a model file that cannot be used. It is also a ValueError."""


class InputTypeError(InputError, TypeError):
    """An InputError for an argument of the wrong type. It is also a TypeError."""


class InputIndexError(InputError, IndexError):
    """An InputError for a tree or a leaf that does not exist. It is also an IndexError."""


class WorkerError(LightGBMError, RuntimeError):
    """A Dask worker was lost, or stopped answering. It is also a RuntimeError."""


class DeviceError(LightGBMError, RuntimeError):
    """The device that was asked for cannot do the job. It is also a RuntimeError."""


class OutOfMemoryError(DeviceError):
    """A DeviceError for a GPU with too little memory for the job. A smaller job can follow."""

    @override
    def __str__(self) -> str:
        return (
            f"{super().__str__()} Free some of its memory; use fewer rows, columns, classes, bins "
            'or leaves; share the rows among GPUs with gpu_gbm.dask; or set device_type="cpu".'
        )
