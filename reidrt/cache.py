"""The on-disk cache: converted models, small facts that are slow to find out, and what was observed in footage.

A key holds the hashes of the source files and of reidrt's own code. An entry is made from a private copy of those
files whose hashes have been checked, so it cannot come from other bytes. Entries carry a
checksum, so a damaged one is made again. The cache is only ever a saving: it can be deleted at any time.
"""

import atexit
import base64
import functools
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import platformdirs

from reidrt._version import __version__
from reidrt.errors import InputError, ModelError, reason, warn
from reidrt.files import HashedFiles, digest, user_path, write_atomically

Key: TypeAlias = tuple[object, ...]

_DEFAULT_MAX_MB = 4000
_SPARED_SECONDS = 300  # Another process may be about to open what it has just looked up.
_SCRATCH_SPARED_SECONDS = 24 * 3600  # Building an engine can take long.
_PRIVATE = "private"
_RECORDS = ".records"
_OURS = re.compile(r"([0-9a-f]{32})\.[a-z]+|\.scratch-\w+|\.[0-9a-f]{16}\.partial")

_log = logging.getLogger(__name__)


class Usage(NamedTuple):
    folder: Path
    entries: int
    size_bytes: int
    max_bytes: int


class _Entry(NamedTuple):
    last_used: float
    size_bytes: int
    paths: list[Path]


def cached_json(source: HashedFiles, key: Key, find: Callable[[Path], Any], keep: Callable[[Any], bool] = bool) -> Any:
    """Return the stored answer about `source`, or find it from a path and store it if `keep` agrees."""
    record = _record_path((*key, source.digests))
    value = _read(record)
    if value is not None:
        return value
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(_private_copy(source))
        except OSError as error:
            _log.info("Cannot write to the cache: %s", error)
            return json.loads(json.dumps(find(source.path)))
        value = json.loads(json.dumps(find(copy)))
    if keep(value):
        _write_if_possible(record, value)
    return value


def cached_file(
    source: HashedFiles,
    key: Key,
    suffix: str,
    make: Callable[[Path], tuple[bytes | bytearray, Any]],
    *,
    optional: bool = False,
) -> tuple[HashedFiles, Any]:
    """Return a file that `make` derives from `source`, and the facts that it gave beside the content.

    Where the cache cannot be written the file is a temporary one. An `optional` one then raises OSError instead.
    """
    record = _record_path((*key, source.digests))
    path = record.with_suffix(suffix)
    entry = _intact(record, path)
    made = None
    try:
        if entry is None:
            from filelock import FileLock  # Slow to import, and a warm start does not need it.

            record.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(record.with_suffix(".lock")):
                entry = _intact(record, path)  # Another process may have been first.
                if entry is None:
                    with _private_copy(source) as copy:
                        made = make(copy)
                    entry = _entry_of(*made)
                    write_atomically(path, made[0])
                    _write(record, entry)
    except OSError as error:
        if optional:
            raise
        warn(
            f"Cannot write to the cache {record.parent} ({reason(error)}), so the model is converted again on "
            "every start. Set REIDRT_CACHE_DIR to a writable folder."
        )
        made = made or make(source.path)
        entry = _entry_of(*made)
        path = _temporary(path.name, made[0])
    return HashedFiles(source.name, path, (entry["sha256"],)), entry["facts"]


def stored(key: Key) -> list[bytes]:
    """Return the whole records under a key, in the order in which they were stored."""
    path = _private_path(key)
    try:
        content = path.read_bytes()
    except OSError:
        return []
    with suppress(OSError):  # A cache that is read-only still serves.
        os.utime(path)
    records = (line.partition(b" ") for line in content.split(b"\n"))
    return [base64.b64decode(text) for checksum, _, text in records if checksum == b"%x" % zlib.crc32(text) and text]


def store(key: Key, record: bytes, *, append: bool = False) -> None:
    """Keep a record where only the cache's owner can read it. One that is cut short is never read back.

    It raises OSError if the cache cannot be written. Call `trim` after the last of many.
    """
    path = _private_path(key)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    text = base64.b64encode(record)
    with open(path, "ab" if append else "wb", opener=functools.partial(os.open, mode=0o600)) as file:
        file.write(b"\n%x %b" % (zlib.crc32(text), text))


def forget(key: Key) -> None:
    with suppress(OSError):
        _private_path(key).unlink()


def usage() -> Usage:
    entries = _entries()
    return Usage(folder(), len(entries), sum(entry.size_bytes for entry in entries), _max_bytes())


def clear() -> None:
    """Delete every entry. Other files in the folder stay."""
    for entry in _entries():
        _delete(entry)


def folder() -> Path:
    named = os.environ.get("REIDRT_CACHE_DIR") or platformdirs.user_cache_dir("reidrt", appauthor=False)
    return user_path(named).absolute()


def _max_bytes() -> int:
    text = os.environ.get("REIDRT_CACHE_MAX_MB") or str(_DEFAULT_MAX_MB)
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise InputError(f"REIDRT_CACHE_MAX_MB must be a whole number of megabytes, such as 500, not {text!r}.")
    return int(text) * 10**6


@functools.cache
def _code_digest() -> str:
    """Hash the whole package, so that no change to a converter can leave its old results in use."""
    state = hashlib.sha256(__version__.encode())
    for parent, subfolders, names in os.walk(Path(__file__).parent):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            state.update(Path(parent, name).read_bytes())
    return state.hexdigest()


def _record_path(key: Key) -> Path:
    return folder() / f"{_checksum([_code_digest(), *key])[:32]}.json"


def _private_path(key: Key) -> Path:
    return folder() / _PRIVATE / _record_path(key).with_suffix(_RECORDS).name


def _checksum(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _entry_of(content: bytes | bytearray, facts: object) -> Any:
    return json.loads(json.dumps({"sha256": hashlib.sha256(content).hexdigest(), "facts": facts}))


@contextmanager
def _private_copy(source: HashedFiles) -> Iterator[Path]:
    folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder()) as scratch:
        yield source.copy_to(Path(scratch))


def _write(record: Path, value: object) -> None:
    record.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(record, json.dumps({"value": value, "checksum": _checksum(value)}).encode())
    trim()


def _write_if_possible(record: Path, value: object) -> None:
    try:
        _write(record, value)
    except OSError as error:
        _log.info("Cannot write to the cache: %s", error)


def _read(record: Path) -> Any:
    """Return a record's value and mark it as used. None if it is missing or damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        entry = json.loads(record.read_bytes())
        if entry["checksum"] == _checksum(entry["value"]):
            with suppress(OSError):  # A cache that is read-only still serves.
                os.utime(record)
            return entry["value"]
    return None


def _intact(record: Path, path: Path) -> Any:
    """Return a file's record, if the file is as it was written."""
    with suppress(OSError):
        entry = _read(record)
        if entry and entry["sha256"] == digest(path):
            return entry
    return None


def _entries() -> list[_Entry]:
    """List the entries, the one that was used longest ago first. What a killed process left counts too."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for parent in (folder(), folder() / _PRIVATE):
        with suppress(OSError):
            for path in parent.iterdir():
                if found := _OURS.fullmatch(path.name):
                    groups[found[1] or path.name].append(path)
    entries = []
    for paths in groups.values():
        is_ours = any(path.suffix in (".json", ".lock", _RECORDS) or path.name.startswith(".") for path in paths)
        with suppress(OSError):  # Another process may be deleting it.
            stats = [file.stat() for path in paths for file in (path, *path.rglob("*"))]
            if is_ours:
                entries.append(_Entry(max(s.st_mtime for s in stats), sum(s.st_size for s in stats), paths))
    return sorted(entries)


def trim() -> None:
    """Delete the entries that were used longest ago, until the rest fit the limit."""
    entries = _entries()
    excess = sum(entry.size_bytes for entry in entries) - _max_bytes()
    for entry in entries:
        is_finished = any(path.suffix in (".json", _RECORDS) for path in entry.paths)
        spared_seconds = _SPARED_SECONDS if is_finished else _SCRATCH_SPARED_SECONDS
        if excess > 0 and time.time() - entry.last_used > spared_seconds:
            _delete(entry)
            excess -= entry.size_bytes


def _delete(entry: _Entry) -> None:
    for path in entry.paths:
        with suppress(OSError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _temporary(name: str, content: bytes | bytearray) -> Path:
    """Write a file that lasts until the process exits."""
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
