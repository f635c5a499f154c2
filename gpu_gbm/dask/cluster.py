"""Finds the client to work with."""

import atexit
from functools import cache

from distributed import Client, get_client

from gpu_gbm import devices
from gpu_gbm.errors import InputError


def client_for(given: Client | None) -> Client:
    """`given`, or else the current client, or else that of a cluster on this machine."""
    if not isinstance(given, Client | None):
        raise InputError(f"client must be a distributed.Client, not {type(given).__name__}.")
    try:
        return given or get_client()
    except ValueError:
        if _local_client().status != "running":
            _local_client.cache_clear()
        return _local_client()


@cache
def _local_client() -> Client:
    """It has a worker for each GPU, if there are any, and lasts as long as the process."""
    client = Client(
        n_workers=len(devices.gpu_addresses()) or None,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
    )
    atexit.register(client.close)
    return client
