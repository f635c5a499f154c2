"""The errors that gpu_gbm raises on purpose."""


class LightGBMError(Exception):
    """The base of them all, under the name that LightGBM scripts catch."""


class InputError(LightGBMError, ValueError):
    """Data, a parameter or a model file that cannot be used."""


class DeviceError(LightGBMError, RuntimeError):
    """The device that was asked for cannot do the job."""
