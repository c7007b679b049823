"""The connection to a Dask scheduler."""

import logging
from importlib.util import find_spec
from typing import Any

from htefs_core import InputError

log = logging.getLogger("htefs")


def connect_client(address: str) -> Any:
    """A client, to be used in a `with` block."""
    if not find_spec("distributed"):
        raise InputError('A scheduler needs an extra. In the source directory of htefs, run: pip install ".[dask]"')
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    if not client.nthreads():
        log.warning("The scheduler has no worker yet. Start some with: dask worker %s", address)
    return client
