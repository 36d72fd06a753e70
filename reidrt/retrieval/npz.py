"""NumPy's .npz format, written and read a block at a time, with no pickle and no trust in declared sizes."""

import json
import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from reidrt.arrays import Array


def write_array(
    archive: zipfile.ZipFile, name: str, dtype: DTypeLike, shape: tuple[int, ...], blocks: Iterable[Any]
) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
        for block in blocks:
            member.write(np.asarray(block, dtype).tobytes())


def write_json(archive: zipfile.ZipFile, name: str, value: object) -> None:
    """Write a value as one byte string, which `json.loads(np.load(path)[name].item())` reads."""
    text = json.dumps(value, allow_nan=False).encode()
    write_array(archive, name, f"S{len(text)}", (), [text])


def read_array(archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple[int, ...], step: int) -> Iterator[Array]:
    """Yield blocks of `step` rows. Raises ValueError unless the array is as expected."""
    with archive.open(_stored(archive, name)) as member:
        if _header(member) != (shape, False, np.dtype(dtype)):
            raise ValueError(f"'{name}' has the wrong shape or type")
        row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
        for start in range(0, shape[0], step):
            count = min(step, shape[0] - start)
            yield np.frombuffer(member.read(count * row_bytes), dtype).reshape(count, *shape[1:])
        if member.read(1):  # Reaching the end is also what checks the CRC.
            raise ValueError(f"'{name}' is too long")


def read_json(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(_stored(archive, name)) as member:
        _header(member)
        return json.loads(member.read())


def _stored(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Find an array's member. Only uncompressed ones are read, so nothing can be larger than the file."""
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type != zipfile.ZIP_STORED or entry.header_offset + entry.compress_size > archive.start_dir:
        raise ValueError(f"'{name}' is compressed or longer than the file")
    return entry


def _header(member: Any) -> tuple[Any, ...]:
    if npy.read_magic(member) != (1, 0):
        raise ValueError("an array has an unknown header")
    return npy.read_array_header_1_0(member)


def format_of(path: Path) -> object:
    """Return the format that an archive's header names, or None for any other file."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # zipfile, NumPy and json share no narrower class.
        return read_json(archive, "header")["format"]
    return None
