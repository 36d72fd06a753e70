"""`reidrt doctor`."""

from __future__ import annotations

import itertools
import platform
from contextlib import suppress
from importlib import metadata
from typing import Annotated

import typer

from reidrt import cache
from reidrt._version import __version__
from reidrt.backends import BACKENDS, backend_named
from reidrt.child import call_in_child
from reidrt.cli import options
from reidrt.cli.console import show, show_fields, show_json
from reidrt.errors import BackendUnavailableError
from reidrt.runtime import usable_cores

# Distributions that own the same folder, so that one overwrites the other's files.
_RIVALS = (
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
    ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
)
_OTHER_PACKAGES = ("numpy", "onnx", "openvino", "ai-edge-litert", "tflite-runtime", "tensorrt", "cuda-bindings")


def doctor(
    clear_cache: Annotated[bool, typer.Option("--clear-cache", help="Delete the converted models first.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show which back ends can run here, packages that conflict, and the cache."""
    if clear_cache:
        cache.clear()
    system = {"reidrt": __version__, "python": platform.python_version(), "platform": platform.platform()}
    system["cores"] = str(usable_cores())
    packages = _installed([*_OTHER_PACKAGES, *itertools.chain(*_RIVALS)])
    conflicts = _conflicts(packages)
    obstacles = {name: _obstacle_from_child(name) for name in BACKENDS}
    used = cache.usage()
    if as_json:
        show_json(
            {
                "system": system,
                "packages": packages,
                "conflicts": conflicts,
                "backends": {name: {"usable": not why, "reason": why} for name, why in obstacles.items()},
                "cache": used._asdict() | {"folder": str(used.folder)},
            }
        )
        return
    show("System")
    show_fields(system | packages)
    show("Back ends")
    show_fields({name: obstacle or "usable" for name, obstacle in obstacles.items()})
    show("Cache")
    size = f"{used.size_bytes / 1e6:.1f} MB of at most {used.max_bytes / 1e6:.0f} MB, in {used.entries} entries"
    show_fields({"folder": str(used.folder), "holds": f"{size}. --clear-cache empties it."})
    for conflict in conflicts:
        show(conflict)
    usable = list(obstacles.values()).count(None)
    show(
        f"{usable} of the {len(obstacles)} back ends can run here"
        + ("." if conflicts else ", and no packages conflict.")
    )


def _installed(names: list[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _conflicts(packages: dict[str, str]) -> list[str]:
    groups = ([name for name in rivals if name in packages] for rivals in _RIVALS)
    return [
        f"{' and '.join(group)} overwrite each other. Run `pip uninstall {' '.join(group)}`, and install one again."
        for group in groups
        if len(group) > 1
    ]


def _obstacle_from_child(name: str) -> str | None:
    """Say why a back end cannot run. A runtime can crash as it is imported, so each is tried in its own process."""
    try:
        return call_in_child(_obstacle, name)
    except RuntimeError as error:
        return f"It crashed as it loaded: {str(error).strip()} Install it again, or another version of it."


def _obstacle(name: str) -> str | None:
    try:
        backend_named(name).require("auto")
    except BackendUnavailableError as error:
        return str(error)
    return None
