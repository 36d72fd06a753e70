"""Importing the optional libraries, with an error that says what to install."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any, NamedTuple

from reidrt.errors import BackendUnavailableError, reason

# These runtimes report usage unless told otherwise, and read the switches only while being imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


class Library(NamedTuple):
    """An optional dependency: its title, the extra that brings it, and the modules that can serve, best first."""

    title: str
    extra: str
    modules: tuple[str, ...]

    def load(self) -> Any:
        """Import the first of the modules that can be imported."""
        causes: list[str] = []
        for name in self.modules:
            try:
                return importlib.import_module(name)
            except Exception as error:  # A broken binary wheel raises more than ImportError.
                is_absent = getattr(error, "name", None) in (name, name.partition(".")[0])
                if not causes or not is_absent:
                    causes.append(reason(error))
        raise self.unavailable("; ".join(causes))

    def require_installed(self) -> None:
        """Raise unless the library is installed, without importing it."""
        packages = [name.partition(".")[0] for name in self.modules]
        if not any(sys.modules.get(name) or importlib.util.find_spec(name) for name in packages):
            raise self.unavailable(f"No module named '{packages[0]}'")

    def unavailable(self, cause: str) -> BackendUnavailableError:
        return BackendUnavailableError(
            f"{self.title} is not available ({cause}). Install the '{self.extra}' extra: "
            f'pip install "reidrt[{self.extra}]", or ".[{self.extra}]" in a clone.'
        )


def installed_version(distribution: str) -> str | None:
    from importlib import metadata  # Slow to import, and only GPU set-ups are asked about.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
