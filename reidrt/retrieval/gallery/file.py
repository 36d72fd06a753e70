"""The gallery file: an uncompressed .npz with a JSON header. docs/gallery.md lists its fields."""

import math
import zipfile
from typing import Any, BinaryIO

import numpy as np

from reidrt.errors import InputError, reason
from reidrt.parity import Fingerprint
from reidrt.retrieval import npz
from reidrt.retrieval.gallery.contents import Contents
from reidrt.retrieval.gallery.store import BLOCK, TAGS, Store

FORMAT = "reidrt-gallery"
_VERSION = 1


def write(file: BinaryIO, fingerprint: Fingerprint, contents: Contents) -> None:
    settings = {name: value for name, value in vars(contents).items() if name not in ("store", "linker")}
    header = {"format": FORMAT, "version": _VERSION, "fingerprint": fingerprint.to_json(), **settings}
    store = contents.store
    wanted = contents.unexpired()
    count = store.count_of(wanted)
    with zipfile.ZipFile(file, "w") as archive:
        npz.write_json(archive, "header", header)
        if contents.linker:  # Whoever has been removed from the gallery leaves no visits behind.
            labels = set(map(str, store.column("label", wanted).tolist()))
            people = {label: details for label, details in contents.linker["people"].items() if label in labels}
            npz.write_json(archive, "linker", contents.linker | {"people": people})
        for name in ("label", "camera"):
            npz.write_json(archive, name, store.column(name, wanted).tolist())
        for name in ("time", "used"):
            npz.write_array(archive, name, "<f8", (count,), [store.column(name, wanted)])
        blocks = (rows for rows, _ in store.contents(wanted))
        npz.write_array(archive, "embeddings", "<f4", (count, store.width), blocks)


def read(file: BinaryIO, path: object) -> tuple[Fingerprint, Contents]:
    """Read and check a gallery file. `path` is what messages call it."""
    if (start := file.read(2)) and start != b"PK":
        raise InputError(
            f"{path} is not a gallery. Pass a folder of crops, or a file that --save-gallery or `save` wrote. "
            "For the people in a video, `reidrt link --save-gallery` makes one."
        )
    try:
        with zipfile.ZipFile(file) as archive:
            header = npz.read_json(archive, "header")
            if header["format"] != FORMAT:
                raise InputError(f"{path} is not a gallery, but a '{header['format']}' file. Pass a saved Gallery.")
            if header["version"] != _VERSION:
                raise InputError(f"{path} is a gallery of version {header['version']}, not {_VERSION}. Update reidrt.")
            fingerprint = Fingerprint.from_json(header["fingerprint"])
            contents = _contents(header, _store(archive, fingerprint.embeddings.shape[1]))
            if "linker.npy" in archive.namelist():
                state = npz.read_json(archive, "linker")
                contents.linker = state | {"people": dict(state["people"])}
            return fingerprint, contents
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and json share no narrower base class.
        raise InputError(f"{path} is damaged or not a gallery: {reason(error)}. Restore it from a copy.") from error


def _contents(header: dict[str, Any], store: Store) -> Contents:
    state = Contents(store, header["max_size"], header["max_age"], header["next_label"], header["clock"])
    limits = [limit for limit in (state.max_size, state.max_age) if limit is not None]
    has_limits = all(limit > 0 for limit in limits)
    if not (type(state.next_label) is int and has_limits and math.isfinite(state.clock or 0)):
        raise ValueError("its settings are unusable")
    return state


def _store(archive: zipfile.ZipFile, width: int) -> Store:
    """Read the rows and their tags, a block at a time."""
    labels = npz.read_json(archive, "label")
    cameras = npz.read_json(archive, "camera")
    store = Store(width)
    if not (isinstance(labels, list) and isinstance(cameras, list) and len(labels) == len(cameras)):
        raise ValueError("its tags do not match")
    if not ({*map(type, labels)} <= {str, int} and {*map(type, cameras)} <= {str, int, type(None)}):
        raise ValueError("a label or camera is neither text nor a whole number")
    per_row = "<f8", (len(labels),)
    shapes = {"embeddings": ("<f4", (len(labels), width)), "time": per_row, "used": per_row}
    arrays = (npz.read_array(archive, name, dtype, shape, BLOCK) for name, (dtype, shape) in shapes.items())
    for rows, times, used in zip(*arrays, strict=True):
        if not (np.allclose(np.einsum("ij,ij->i", rows, rows), 1, atol=1e-3) and np.isfinite([times, used]).all()):
            raise ValueError("it holds rows that are no embeddings")
        tags = np.empty(len(rows), TAGS)
        part = slice(store.count, store.count + len(rows))
        tags["label"] = labels[part]
        tags["camera"] = cameras[part]
        tags["time"] = times
        tags["used"] = used
        store.append(rows, tags)
    return store
