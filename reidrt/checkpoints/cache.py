"""The on-disk cache: converted models, and small facts that are slow to find out.

Keys are hashes of everything that an entry depends on, file content included. Entries are written
atomically and carry a checksum, so a damaged one is made again. The cache is only ever a saving:
everything works without it, and it can be deleted at any time.
"""

from __future__ import annotations

import atexit
import base64
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from reidrt._version import __version__
from reidrt.errors import ModelError, reason, warn
from reidrt.files import digest, write_atomically

# Raise this with any change to what is cached, such as a graph builder or a file's description.
_REVISION = 3

_log = logging.getLogger(__name__)


def remembered(key: tuple[object, ...], find: Callable[[], Any], keep: Callable[[Any], bool] = bool) -> Any:
    """The stored answer, or else what `find` returns after a trip through JSON, which is stored if `keep` agrees."""
    path = _entry(key)
    value = _read(path)
    if value is None:
        value = json.loads(json.dumps(find()))
        if keep(value):
            _write_if_possible(path, value)
    return value


def stored(key: tuple[object, ...]) -> bytes:
    """What `store` was last given under this key, or nothing."""
    return base64.b64decode(_read(_entry(key)) or "")


def store(key: tuple[object, ...], content: bytes) -> None:
    _write_if_possible(_entry(key), base64.b64encode(content).decode())


def converted(
    key: tuple[object, ...], suffix: str, convert: Callable[[], tuple[bytes, Any]], *, optional: bool = False
) -> tuple[Path, Any]:
    """The path of a converted file, and the facts that `convert` returned beside its content.

    Where the cache cannot be written, an `optional` conversion is left out, and its facts are None.
    """
    record = _entry(key)
    path = record.with_suffix(suffix)
    if (facts := _intact(record, path)) is not None:
        return path, facts
    from filelock import FileLock  # Slow to import, and a warm start does not need it.

    content = None
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(record.with_suffix(".lock")):
            if (facts := _intact(record, path)) is None:  # Another process may have been first.
                content, facts = convert()
                write_atomically(path, content)
                _write(record, {"sha256": hashlib.sha256(content).hexdigest(), "facts": facts})
        return path, facts
    except OSError as error:
        if optional:
            _log.info("Cannot write to the cache: %s", error)
            return path, None
        warn(
            f"Cannot write to the cache {record.parent} ({reason(error)}), so the model is converted again on "
            "every start. Set REIDRT_CACHE_DIR to a writable folder."
        )
    if content is None:
        content, facts = convert()
    return _temporary(path.name, content), facts


def _entry(key: tuple[object, ...]) -> Path:
    folder = Path(os.environ.get("REIDRT_CACHE_DIR") or platformdirs.user_cache_dir("reidrt", appauthor=False))
    return folder.expanduser().absolute() / f"{_checksum([__version__, _REVISION, *key])[:32]}.json"


def _checksum(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps({"value": value, "checksum": _checksum(value)}).encode())


def _write_if_possible(path: Path, value: object) -> None:
    try:
        _write(path, value)
    except OSError as error:
        _log.info("Cannot write to the cache: %s", error)


def _read(path: Path) -> Any:
    with suppress(OSError, ValueError, LookupError, TypeError):
        entry = json.loads(path.read_bytes())
        if entry["checksum"] == _checksum(entry["value"]):
            return entry["value"]
    return None


def _intact(record: Path, path: Path) -> Any:
    with suppress(OSError):
        if (entry := _read(record)) and entry["sha256"] == digest(path):
            return entry["facts"]
    return None


def _temporary(name: str, content: bytes) -> Path:
    try:
        folder = Path(tempfile.mkdtemp(prefix="reidrt-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        (folder / name).write_bytes(content)
    except OSError as error:
        raise ModelError(
            f"There is nowhere to put the converted model: {reason(error)}. "
            "Free some disk space, or set REIDRT_CACHE_DIR to a writable folder."
        ) from error
    return folder / name
