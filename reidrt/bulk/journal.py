"""A job's rows so far, in a folder beside its output, from which a killed run resumes.

Each row has a fixed place in `rows`, so writing a part twice changes nothing. A part counts as done only once
its rows are on the disk.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.files import write_atomically
from reidrt.parity import MIN_RESUME_COSINE, Fingerprint
from reidrt.retrieval import Embedded

_FILES = ("job.json", "done", "rows")

_log = logging.getLogger(__name__)


class Journal:
    def __init__(self, folder: Path, key: str, fingerprint: Fingerprint, owned: ExitStack) -> None:
        self.folder = folder
        self._record = np.dtype([("embeddings", "<f4", fingerprint.embeddings.shape[1:]), ("valid", "?")])
        job, done, rows = (folder / name for name in _FILES)
        if not (_same_job(job, key, fingerprint) and done.exists() and rows.exists()):
            if job.exists():
                _log.info("%s is from a run with other input or another model, so this one starts afresh.", folder)
            job.unlink(missing_ok=True)
            done.write_bytes(b"")
            rows.write_bytes(b"")
            write_atomically(job, json.dumps({"key": key, "fingerprint": fingerprint.to_json()}).encode())
        self._rows, self._done = (owned.enter_context(path.open("r+b")) for path in (rows, done))
        self._finished = self._done.read()  # A byte a part.

    def has(self, number: int) -> bool:
        return self._finished[number : number + 1] == b"\1"

    def put(self, number: int, places: Array, result: Embedded) -> None:
        records = np.empty(len(places), self._record)
        records["embeddings"] = result.embeddings
        records["valid"] = result.valid
        starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        for start, run in zip(starts, np.split(records, starts[1:]), strict=True):
            self._rows.seek(int(places[start]) * self._record.itemsize)
            self._rows.write(run.tobytes())
        self._rows.flush()
        os.fsync(self._rows.fileno())
        self._done.seek(number)
        self._done.write(b"\1")
        self._done.flush()

    def read(self, rows: slice) -> Array:
        """Return records of `embeddings` and `valid`."""
        self._rows.seek(rows.start * self._record.itemsize)
        size = (rows.stop - rows.start) * self._record.itemsize
        records = np.frombuffer(self._rows.read(size).ljust(size, b"\0"), self._record)
        if not np.allclose(np.linalg.norm(records["embeddings"], axis=1), 1, atol=1e-3):
            self._done.truncate(0)
            raise InputError(f"{self._rows.name} was damaged since the last run. Run it again to start afresh.")
        return records


@contextmanager
def open_journal(target: Path, key: str, fingerprint: Fingerprint) -> Iterator[Journal]:
    """Lock and open a job's journal. It is removed after a success, and when there is nothing to resume from."""
    from filelock import FileLock, Timeout

    folder = target.with_name(target.name + ".partial")
    folder.mkdir(parents=True, exist_ok=True)
    others = (path for path in folder.iterdir() if path.name not in (*_FILES, "lock"))
    if strangers := [path.name for path in others if path.suffix != ".partial"]:
        raise InputError(f"{folder} is needed for work in progress, and holds {strangers[0]}. Move it away.")
    lock = FileLock(folder / "lock")
    finished = False
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing {target}. Wait for it, or choose another output.") from None
    try:
        with ExitStack() as owned:
            yield Journal(folder, key, fingerprint, owned)
        finished = True
    finally:
        useless = finished or not (folder / "done").exists() or not (folder / "done").stat().st_size
        lock.release()
        if useless:
            shutil.rmtree(folder, ignore_errors=True)


def _same_job(path: Path, key: str, fingerprint: Fingerprint) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        job = json.loads(path.read_bytes())
        likeness = Fingerprint.from_json(job["fingerprint"]).likeness(fingerprint)
        return bool(job["key"] == key and likeness >= MIN_RESUME_COSINE)
    return False
