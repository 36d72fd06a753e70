"""Opening a checkpoint: PyTorch's legacy and zip formats, a plain pickle, and safetensors.

A tensor is read from the file only when it is asked for, so one that the network does not use costs no memory.
"""

import functools
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.checkpoints import unpickle
from reidrt.checkpoints.contents import AnyTensor, settings_in, weight_sets
from reidrt.checkpoints.unpickle import Storage, Tensor
from reidrt.errors import ModelError, as_model_error, listing

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_SAFETENSORS_TYPES = {"F32": "f4", "F16": "f2", "BF16": "bf16", "F64": "f8", "I64": "i8", "I32": "i4"}
_SAFETENSORS_TYPES |= {"I16": "i2", "I8": "i1", "U8": "u1", "BOOL": "b1"}
# PyTorch stores its archives uncompressed, and weights barely compress when someone repacks one.
_MAX_EXPANSION = 20

_Storages: TypeAlias = Callable[[Storage], Array]


class Checkpoint:
    """An open file. The format is told from its content."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        with self._reading():
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            start = file.read(9)
            file.seek(0)
            opener = _open_zip if start.startswith(b"PK") else _open_safetensors if start[8:] == b"{" else _open_legacy
            root, storages = opener(file, size, name)
            self._storages = functools.lru_cache(maxsize=2)(storages)  # Many tensors may be views of one.
            # Each group of tensors in it, by where it lies. The likeliest to be the model comes first.
            self.weight_sets = weight_sets(root)
            self.settings = settings_in(root)  # The plain values at its top.
        if not self.weight_sets:
            held = f"the keys {listing(self.settings)}" if self.settings else "no dictionary"
            raise ModelError(f"{name} holds {held}, but no weights. Use torch.save(model.state_dict(), path).")

    def values(self, key: str, tensor: AnyTensor) -> Array:
        if not isinstance(tensor, Tensor):
            return tensor
        with self._reading():
            values = self._storages(tensor.storage._replace(start=0))
            start = tensor.storage.start + tensor.offset
            if start < 0:
                raise ValueError(f"tensor '{key}' has an impossible shape")
            # The constructor checks that the view stays inside the buffer, which as_strided would not.
            strides = [stride * values.itemsize for stride in tensor.strides]
            view: Array = np.ndarray(tensor.shape, values.dtype, values.data, start * values.itemsize, strides)
            if view.size > values.size:
                raise ValueError(f"tensor '{key}' is larger than its storage")
            return view

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with as_model_error(f"{self.name} is truncated, damaged or not a checkpoint", "Copy or download it again."):
            yield


def item_bytes(dtype: str) -> int:
    return 2 if dtype == "bf16" else np.dtype(dtype).itemsize


def _open_zip(file: BinaryIO, size: int, name: str) -> tuple[Any, _Storages]:
    """Open PyTorch's zip format. Returns the saved object, and a function that reads one storage."""
    archive = zipfile.ZipFile(file)
    names = archive.namelist()
    folders = [entry.removesuffix("data.pkl") for entry in names if re.fullmatch(r"[^/]*/data\.pkl", entry)]
    if not folders:
        raise ModelError(f"{name} is a zip archive but not a PyTorch checkpoint. Unpack it and load the model inside.")
    folder = folders[0]
    if folder + "constants.pkl" in names:
        raise ModelError(
            f"{name} is a TorchScript program, which needs PyTorch to run. "
            "With PyTorch installed, `reidrt export` turns it into an ONNX file."
        )
    if sum(entry.file_size for entry in archive.infolist()) > _MAX_EXPANSION * size:
        raise ValueError("it unpacks to far more than weights could")
    order = ">" if folder + "byteorder" in names and archive.read(folder + "byteorder") == b"big" else "<"
    root, _ = unpickle.load(io.BytesIO(archive.read(folder + "data.pkl")))
    return root, lambda wanted: _decode(archive.read(f"{folder}data/{wanted.key}"), wanted.dtype, order)


def _open_legacy(file: BinaryIO, size: int, _name: str) -> tuple[Any, _Storages]:
    """Open the legacy format: five pickles (magic, protocol, system, object, keys), then the storages."""
    pickles = _Bounded(file, size)
    first, _ = unpickle.load(pickles)
    if first != _LEGACY_MAGIC:  # A plain pickle, which may hold NumPy arrays.
        return first, _in_spans(file, size, {})
    (_, _), (_, _), (root, types), (keys, _) = (unpickle.load(pickles) for _ in range(4))
    spans = {}
    for key in keys:
        length = item_bytes(types[key]) * int.from_bytes(file.read(8), "little")
        spans[key] = file.tell(), length
        if file.tell() + length > size or file.tell() == size:
            raise ValueError("it ends in the middle of a tensor")
        file.seek(length, io.SEEK_CUR)
    return root, _in_spans(file, size, spans)


def _open_safetensors(file: BinaryIO, size: int, _name: str) -> tuple[Any, _Storages]:
    """Open safetensors: the length of a JSON header, that header, and then the values."""
    header = json.loads(file.read(min(size, int.from_bytes(file.read(8), "little"))))
    header.pop("__metadata__", None)
    tensors = {}
    spans = {}
    for key, entry in header.items():
        start, end = entry["data_offsets"]
        shape = entry["shape"]
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        tensors[key] = unpickle.tensor(Storage(key, _SAFETENSORS_TYPES[entry["dtype"]], 0), 0, shape, strides)
        spans[key] = file.tell() + start, end - start
    return tensors, _in_spans(file, size, spans)


def _in_spans(file: BinaryIO, size: int, spans: dict[str, tuple[int, int]]) -> _Storages:
    """Return a function that reads a storage, given the start and length of each."""
    if not all(0 <= start <= start + length <= size for start, length in spans.values()):
        raise ValueError("it ends in the middle of a tensor")

    def storage(wanted: Storage) -> Array:
        start, length = spans[wanted.key]
        file.seek(start)
        return _decode(file.read(length), wanted.dtype)

    return storage


class _Bounded:
    """A file whose `read` never sets more memory aside than the file is long, whatever length a pickle declares."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size
        self.readline = file.readline
        self.seek = file.seek
        self.tell = file.tell

    def read(self, count: int) -> bytes:
        return self._file.read(min(count, self._size))


def _decode(data: bytes, dtype: str, order: str = "<") -> Array:
    if dtype == "bf16":  # The upper half of a float32.
        return (np.frombuffer(data, order + "u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return np.frombuffer(data, order + dtype)
