"""Connecting to Ray, which takes over the whole process and so belongs to the command line."""

import importlib
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from reidrt.bulk.cluster import Cluster
from reidrt.errors import BackendUnavailableError, ReIDError, reason
from reidrt.libraries import Library
from reidrt.scheduling import usable_cores

_ROWS_IN_FLIGHT = 256 << 20  # Bytes. Left alone, a private instance reserves 30% of the memory.


@contextmanager
def cluster_at(address: str, model: str, settings: dict[str, Any]) -> Iterator[Cluster]:
    """Connect to a cluster or, for "local", start an instance of our own. Its workers will load the model."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        # Despite its name, this is what keeps Ray on the loopback address on any system. It is read on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = Library("Ray", "ray", ("ray",)).load()
    # Ray tells of lost workers on standard output, and repeats itself as late as in `shutdown`.
    with redirect_stdout(sys.stderr):
        _connect(ray, address)
        try:
            yield Cluster(ray, model, settings)
        finally:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        with ExitStack() as stack:
            if address == "local":
                settings.update(include_dashboard=False, num_cpus=usable_cores(), object_store_memory=_ROWS_IN_FLIGHT)
                stack.enter_context(without_api_server())
            ray.init(address, **settings)
    except ReIDError:
        raise
    except Exception as error:  # Its errors share no narrower base class.
        raise BackendUnavailableError(
            f"Cannot use Ray at {address!r}: {reason(error)}. Pass a running cluster's address, or 'local'."
        ) from error


@contextmanager
def without_api_server() -> Iterator[None]:
    """Keep an instance that is started in this block from launching its API server.

    Even with the dashboard and usage reports off, that process asks the cloud's metadata addresses where it runs.
    No setting stops that, and a job has no use for it. A Ray in which it cannot be stopped is refused.
    """
    try:
        node = importlib.import_module("ray._private.node").Node
        original = node.start_api_server
    except (ImportError, AttributeError) as error:
        raise BackendUnavailableError(
            f"This version of Ray cannot be kept from looking up cloud metadata ({reason(error)}). "
            "Start it yourself with `ray start --head`, and pass --ray auto."
        ) from error
    node.start_api_server = lambda *arguments, **settings: None
    try:
        yield
    finally:
        node.start_api_server = original
