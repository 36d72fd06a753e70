"""Checkpoints as torch.save writes them, made without PyTorch. tests/peers checks the reader against the real thing."""

import io
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict

import numpy as np

from reidrt.checkpoints.builder import Graph
from reidrt.checkpoints.recognition import _definitions

_STORAGES = {"float32": "FloatStorage", "float16": "HalfStorage", "int64": "LongStorage", "uint16": "BFloat16Storage"}


class Name:
    """Pickles as a global that need not be importable."""

    def __init__(self, module, name):
        self.text = f"c{module}\n{name}\n".encode()

    def __call__(self):
        raise NotImplementedError  # pickle only wants it to be callable.


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


class Storage:
    def __init__(self, values):
        self.values = values


def view(values, offset, shape, strides):
    rebuild = Name("torch._utils", "_rebuild_tensor_v2")
    return Call(rebuild, Storage(values), offset, shape, strides, False, OrderedDict())


def tensors(arrays):
    state = OrderedDict(
        (key, view(array.ravel(), 0, array.shape, tuple(step // array.itemsize for step in array.strides)))
        for key, array in arrays.items()
    )
    state._metadata = OrderedDict({"": {"version": 1}})
    return state


class _Pickler(pickle._Pickler):
    def __init__(self, file, legacy, python2):
        super().__init__(file, 2)
        self.storages, self._legacy, self._python2 = {}, legacy, python2

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Name):
            self.write(value.text)
        elif self._python2 and isinstance(value, (str, bytes)):  # Python 2 had one string type, of bytes.
            raw = value.encode() if isinstance(value, str) else value
            self.write(b"T" + struct.pack("<i", len(raw)) + raw)
        else:
            super().save(value, save_persistent_id)

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key = str(len(self.storages))
        self.storages[key] = value.values
        kind = Name("torch", _STORAGES[value.values.dtype.name])
        return ("storage", kind, key, "cuda:0", value.values.size) + (None,) * self._legacy


def saved(root, style="zip"):
    """The bytes of a checkpoint. `style` is "zip", "legacy" or "python2"."""
    body, file = io.BytesIO(), io.BytesIO()
    pickler = _Pickler(body, style != "zip", style == "python2")
    pickler.dump(root)
    if style == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("archive/data.pkl", body.getvalue())
            for key, values in pickler.storages.items():
                archive.writestr(f"archive/data/{key}", values.tobytes())
        return file.getvalue()
    for header in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}):
        pickle.dump(header, file, 2)
    file.write(body.getvalue())
    pickle.dump(list(pickler.storages), file, 2)
    for values in pickler.storages.values():
        file.write(struct.pack("<q", values.size) + values.tobytes())
    return file.getvalue()


def random_weights(architecture, seed=0):
    """Untrained weights in the shapes that an architecture expects."""
    graph = Graph()
    _definitions({})[architecture](graph)

    def values(key, shape):
        random = np.random.default_rng([seed, zlib.crc32(key.encode())])
        if len(shape) > 1:
            return random.normal(0, np.sqrt(1.5 / np.prod(shape[1:])), shape)
        return np.ones(shape) if key.endswith(("weight", "running_var")) else np.zeros(shape)

    return {key: values(key, shape).astype(np.float32) for key, shape in graph.expected.items()}


def checkpoint_file(path, architecture="osnet_x0_25", seed=0):
    path.write_bytes(saved(tensors(random_weights(architecture, seed))))
    return path
