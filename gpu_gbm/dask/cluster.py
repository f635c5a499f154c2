"""Finds the client to work with."""

import atexit
from functools import cache
from typing import Any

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
        if _own_client().status != "running":
            _own_client.cache_clear()
        return _own_client()


def local_client(**options: Any) -> Client:
    """The client of a new `LocalCluster` that no other machine can reach."""
    status_page = {"dashboard_address": "127.0.0.1:0"}  # without a dashboard, it still takes 8787
    return Client(host="127.0.0.1", dashboard_address=None, scheduler_kwargs=status_page, **options)


@cache
def _own_client() -> Client:
    """It has a worker for each GPU, if there are any, and lasts as long as the process."""
    client = local_client(n_workers=len(devices.gpu_addresses()) or None, set_as_default=False)
    atexit.register(client.close)
    return client
