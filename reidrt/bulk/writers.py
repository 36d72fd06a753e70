"""Embedding files, as .npz and as Parquet, written a block at a time. docs/embedding.md lists their columns."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from reidrt.bulk.journal import Journal
from reidrt.bulk.plan import Plan
from reidrt.errors import InputError
from reidrt.libraries import Library
from reidrt.parity import Fingerprint
from reidrt.retrieval import npz

_FORMAT = "reidrt-embeddings"
_VERSION = 1
_BLOCK = 4096
_ARROW = Library("PyArrow", "parquet", ("pyarrow",))
_PARQUET = Library("PyArrow", "parquet", ("pyarrow.parquet",))

Writer: TypeAlias = Callable[[BinaryIO, Plan, Journal, Fingerprint], None]


def writer_for(target: Path) -> Writer:
    suffix = target.suffix.lower()
    if suffix not in (".npz", ".parquet", ".pq") or target.is_dir():
        raise InputError(f"Cannot save embeddings as {target}. Give a file name that ends in .npz or .parquet.")
    if suffix == ".npz":
        return _npz
    _PARQUET.load()
    return _parquet


def is_embeddings_file(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        return npz.format_of(path) == _FORMAT
    with suppress(Exception), path.open("rb") as file:  # PyArrow and json share no narrower base class.
        return bool(json.loads(_PARQUET.load().read_schema(file).metadata[b"reidrt"])["format"] == _FORMAT)
    return False


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def _header(fingerprint: Fingerprint) -> dict[str, Any]:
    return {"format": _FORMAT, "version": _VERSION, "fingerprint": fingerprint.to_json()}


def _npz(file: BinaryIO, plan: Plan, journal: Journal, fingerprint: Fingerprint) -> None:
    """Write the columns as arrays of an uncompressed .npz, a block at a time."""
    longest = max(len(name) for rows in blocks(plan.count) for name in plan.columns(rows)["source"])
    layout: dict[str, tuple[str, tuple[int, ...], Callable[[slice], Any]]] = {
        "embeddings": ("<f4", fingerprint.embeddings.shape[1:], journal.read),
        "valid": ("?", (), journal.read),
        "source": (f"<U{longest}", (), plan.columns),
        "frame": ("<i8", (), plan.columns),
        "box": ("<f8", (4,), plan.columns),
        "score": ("<f8", (), plan.columns),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, (dtype, shape, read) in layout.items():
            values = (read(rows)[name] for rows in blocks(plan.count))
            npz.write_array(archive, name, dtype, (plan.count, *shape), values)
        npz.write_json(archive, "header", _header(fingerprint))


def _parquet(file: BinaryIO, plan: Plan, journal: Journal, fingerprint: Fingerprint) -> None:
    """Write the columns as a Parquet table, a block at a time."""
    arrow = _ARROW.load()

    def lists(values: Any) -> Any:
        return arrow.FixedSizeListArray.from_arrays(np.ravel(values), values.shape[1])

    def table(rows: slice) -> Any:
        records = journal.read(rows)
        columns = plan.columns(rows)
        # Parquet's text is UTF-8, which a file name need not be.
        names = [name.encode(errors="backslashreplace").decode() for name in columns["source"]]
        ours = {"embeddings": lists(records["embeddings"]), "valid": records["valid"].copy()}
        content = ours | columns | {"source": names, "box": lists(columns["box"])}
        return arrow.table(content, metadata={"reidrt": json.dumps(_header(fingerprint))})

    with _PARQUET.load().ParquetWriter(file, table(slice(0, 1)).schema, use_dictionary=["source"]) as writer:
        for rows in blocks(plan.count):
            writer.write_table(table(rows))
