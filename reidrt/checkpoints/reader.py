"""Reading the weights out of a checkpoint: PyTorch's legacy and zip formats, and safetensors."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors

from reidrt.arrays import Array
from reidrt.checkpoints import unpickle
from reidrt.errors import ModelError, as_model_error, listing

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network", "weights")
_PREFIXES = re.compile(r"^((module|_orig_mod)\.)+")  # From DataParallel and torch.compile.
_SAFETENSORS_TYPES = {"F32": "f4", "F16": "f2", "BF16": "bf16", "F64": "f8", "I64": "i8", "I32": "i4"}
_SAFETENSORS_TYPES |= {"I16": "i2", "I8": "i1", "U8": "u1", "BOOL": "b1"}
# PyTorch stores its archives uncompressed, and weights barely compress when someone repacks one.
_MAX_EXPANSION = 20
_RESAVE = "Save only the weights, with torch.save(model.state_dict(), path), or export the model to ONNX."

_Storages = Callable[[unpickle.Storage], Array]


def read_weights(content: bytes, name: str) -> dict[str, Array]:
    """Return a checkpoint's tensors by name, out of their wrappers. The format is told from the content."""
    with as_model_error(f"{name} is truncated, damaged or not a checkpoint", "Copy or download it again."):
        try:
            tensors = _read(content, name)
        except unpickle.ForbiddenNameError as error:
            raise ModelError(
                f"{name} refers to {error}, which is not on the list of what reidrt reads from a checkpoint, "
                f"because loading it could run code. {_RESAVE}"
            ) from None
    weights = {_PREFIXES.sub("", key): value for key, value in tensors.items()}
    if len(weights) != len(tensors):
        raise ModelError(f"{name} holds tensors both with and without a 'module.' prefix. {_RESAVE}")
    return weights


def _read(content: bytes, name: str) -> dict[str, Array]:
    if content[8:9] == b"{":
        return {
            key: _decode(bytes(entry["data"]), _SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])
            for key, entry in safetensors.deserialize(content)
        }
    root, storages = _open_zip(content, name) if content.startswith(b"PK") else _open_legacy(content)
    return {key: _materialise(key, tensor, storages) for key, tensor in _state_dict(root, name).items()}


def _open_zip(content: bytes, name: str) -> tuple[Any, _Storages]:
    """Open PyTorch's zip format. Returns the saved object, and a function that reads one storage."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = archive.namelist()
    folders = [entry.removesuffix("data.pkl") for entry in names if re.fullmatch(r"[^/]*/data\.pkl", entry)]
    if not folders:
        raise ModelError(f"{name} is a zip archive but not a PyTorch checkpoint. Unpack it and load the model inside.")
    folder = folders[0]
    if folder + "constants.pkl" in names:
        raise ModelError(f"{name} is a TorchScript program, which needs PyTorch to run. {_RESAVE}")
    if sum(entry.file_size for entry in archive.infolist()) > _MAX_EXPANSION * len(content):
        raise ValueError("it unpacks to far more than weights could")
    order = ">" if folder + "byteorder" in names and archive.read(folder + "byteorder") == b"big" else "<"
    root, types = unpickle.load(io.BytesIO(archive.read(folder + "data.pkl")))
    decoded: dict[str, Array] = {}

    def storage(wanted: unpickle.Storage) -> Array:
        if wanted.key not in decoded:
            decoded[wanted.key] = _decode(archive.read(f"{folder}data/{wanted.key}"), types[wanted.key], order)
        return decoded[wanted.key]

    return root, storage


def _open_legacy(content: bytes) -> tuple[Any, _Storages]:
    """Open the legacy format: five pickles (magic, protocol, system, object, keys), then the storages."""
    file = io.BytesIO(content)
    if unpickle.load(file)[0] != _LEGACY_MAGIC:
        raise ValueError("it does not start as torch.save's files do")
    (_, _), (_, _), (root, types), (keys, _) = (unpickle.load(file) for _ in range(4))
    position = file.tell()
    arrays = {}
    for key in keys:
        width = 2 if types[key] == "bf16" else np.dtype(types[key]).itemsize
        end = position + 8 + width * int.from_bytes(content[position : position + 8], "little")
        if end > len(content):
            raise ValueError("it ends in the middle of a tensor")
        arrays[key] = _decode(memoryview(content)[position + 8 : end], types[key])
        position = end
    return root, lambda wanted: arrays[wanted.key]


def _decode(data: bytes | memoryview, dtype: str, order: str = "<") -> Array:
    if dtype == "bf16":  # The upper half of a float32.
        return (np.frombuffer(data, order + "u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return np.frombuffer(data, order + dtype)


def _state_dict(root: Any, name: str) -> dict[str, unpickle.Tensor]:
    for _ in range(4):  # Wrappers nest, but a pickle can also make a dict contain itself.
        if not isinstance(root, dict):
            break
        inner = next((root[key] for key in _WRAPPERS if isinstance(root.get(key), dict)), None)
        if inner is None:
            tensors = {str(key): value for key, value in root.items() if isinstance(value, unpickle.Tensor)}
            if tensors:
                return tensors
            break
        root = inner
    held = f"the keys {listing(root)}" if isinstance(root, dict) and root else "no dictionary of tensors"
    raise ModelError(f"{name} holds {held}, but no weights at the top or under 'state_dict' or 'model'. {_RESAVE}")


def _materialise(key: str, tensor: unpickle.Tensor, storages: _Storages) -> Array:
    values = storages(tensor.storage)
    start = tensor.storage.start + tensor.offset
    if start < 0:
        raise ValueError(f"tensor '{key}' has an impossible shape")
    # The constructor checks that the view stays inside the buffer, which as_strided would not.
    strides = [stride * values.itemsize for stride in tensor.strides]
    view: Array = np.ndarray(tensor.shape, values.dtype, values.data, start * values.itemsize, strides)
    if view.size > values.size:
        raise ValueError(f"tensor '{key}' is larger than its storage")
    return view
