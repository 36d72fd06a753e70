"""The one place that reaches into Ray's private code."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from reidrt.errors import BackendUnavailableError, reason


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
