"""`reidrt doctor`."""

from __future__ import annotations

from typing import Annotated

import typer

from reidrt import cache
from reidrt.backends import BACKENDS, backend_named
from reidrt.cli import options
from reidrt.cli.console import show, show_fields, show_json
from reidrt.errors import BackendUnavailableError


def doctor(
    clear_cache: Annotated[bool, typer.Option("--clear-cache", help="Delete the converted models first.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show which back ends can run here, and the cache."""
    if clear_cache:
        cache.clear()
    obstacles = {name: _obstacle(name) for name in BACKENDS}
    used = cache.usage()
    if as_json:
        backends = {name: {"usable": not obstacle, "reason": obstacle} for name, obstacle in obstacles.items()}
        show_json({"backends": backends, "cache": used._asdict() | {"folder": str(used.folder)}})
        return
    show("Back ends")
    show_fields({name: obstacle or "usable" for name, obstacle in obstacles.items()})
    show("Cache")
    size = f"{used.size_bytes / 1e6:.1f} MB of at most {used.max_bytes / 1e6:.0f} MB, in {used.entries} entries"
    show_fields({"folder": str(used.folder), "holds": f"{size}. --clear-cache empties it."})


def _obstacle(name: str) -> str | None:
    try:
        backend_named(name).require("auto")
    except BackendUnavailableError as error:
        return str(error)
    return None
