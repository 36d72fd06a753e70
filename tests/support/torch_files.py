"""Checkpoints as torch.save writes them, made without PyTorch. tests/peers checks the reader against the real thing."""

import io
import pickle
import re
import struct
import zipfile
import zlib
from collections import OrderedDict

import numpy as np

from reidrt.checkpoints.building import build
from reidrt.checkpoints.reader import Checkpoint
from reidrt.checkpoints.recognition import best_fits
from tests.support import seeded

_STORAGES = {
    "float32": "FloatStorage",
    "float16": "HalfStorage",
    "float64": "DoubleStorage",
    "int64": "LongStorage",
    "uint16": "BFloat16Storage",
}


class Name:
    """Pickles as a global that need not be importable."""

    def __init__(self, module, name):
        self.text = f"c{module}\n{name}\n".encode()

    def __call__(self):
        raise NotImplementedError  # pickle only wants it to be callable.


class Call:
    """Pickles as a call, whose result is then given a `state` and `items`."""

    def __init__(self, function, *arguments, state=None, items=None):
        self.reduced = function, arguments, state, None, iter(items.items()) if items else None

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
            archive.writestr("archive/version", "3")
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
    graph = best_fits({}, architecture, None)[0].graph

    def values(key, shape):
        random = np.random.default_rng([seed, zlib.crc32(key.encode())])
        if len(shape) > 1:
            return random.normal(0, np.sqrt(1.5 / np.prod(shape[1:])), shape)
        return np.ones(shape) if key.endswith(("weight", "running_var")) else np.zeros(shape)

    return {key: values(key, shape).astype(np.float32) for key, shape in graph.expected.items()}


def read_weights(content, name):
    """Return the tensors of a checkpoint's likeliest set of weights."""
    checkpoint = Checkpoint(io.BytesIO(content), name)
    return {key: checkpoint.values(key, tensor) for key, tensor in next(iter(checkpoint.weight_sets.values())).items()}


def checkpoint_file(path, architecture="osnet_x0_25", seed=0):
    path.write_bytes(saved(tensors(random_weights(architecture, seed))))
    return path


def module_of(arrays):
    """A whole nn.Module, as torch.save pickles one."""
    own = {key: value for key, value in arrays.items() if "." not in key}
    names = dict.fromkeys(key.partition(".")[0] for key in arrays if "." in key)
    children = {
        name: module_of({key.removeprefix(f"{name}."): v for key, v in arrays.items() if key.startswith(f"{name}.")})
        for name in names
    }
    state = {"_parameters": tensors(own), "_buffers": tensors({"scratch": np.ones(1)}), "_modules": children}
    return Call(Name("my_models", "Layer"), state=state | {"_non_persistent_buffers_set": {"scratch"}})


def built(weights, architecture=None, size=None):
    import safetensors.numpy  # Not every environment that uses this file has it.

    content = safetensors.numpy.save({key: np.require(value, requirements="C") for key, value in weights.items()})
    return build(Checkpoint(io.BytesIO(content), "a.pt"), architecture, size)


def family_weights(name):
    """The seeded tensors of a reference network, and empty stand-ins for those that it does not use."""
    record = seeded.reference(name)
    unused = {key: np.zeros([min(side, 1000) for side in shape], "f4") for key, shape in record["unused"].items()}
    return seeded.seeded_state_dict(record["shapes"]) | unused


def family_file(path, name):
    record = seeded.reference(name)
    unused = {key: np.zeros(shape, "f4") for key, shape in record.get("unused", {}).items()}
    path.write_bytes(saved(tensors(seeded.seeded_state_dict(record["shapes"]) | unused)))
    return path


def small_vit(name, positions, width=64):
    """A transformer under a reference's names, with fewer and narrower blocks."""
    shapes = {}
    for key, shape in seeded.reference(name)["shapes"].items():
        if not re.search(r"blocks\.([2-9]|1\d)\.", key):
            shapes[key] = [positions if n in (129, 211) else n * width // 768 if n >= 768 else n for n in shape]
    return seeded.seeded_state_dict(shapes)
