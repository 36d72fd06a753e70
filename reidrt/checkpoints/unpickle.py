"""Unpickling a checkpoint without running anything from it.

No name in the file is ever imported. Each allowed name maps to a plain container or to an inert record
defined here, so not even NumPy sees the file's bytes. Any other name is an error.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

STORAGE_TYPES = {
    "FloatStorage": "f4",
    "HalfStorage": "f2",
    "BFloat16Storage": "bf16",
    "DoubleStorage": "f8",
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
}

# What training scripts save beside the weights: scores, schedules and settings. They are read and dropped.
_INERT = re.compile(
    r"numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct)|_?core\.numeric\._frombuffer)"
    r"|(builtins|__builtin__)\.(set|frozenset|bytes|bytearray|complex|range|xrange|slice|dict|list|int|long|float)"
    r"|_codecs\.encode|argparse\.Namespace|types\.SimpleNamespace|pathlib\.(_local\.)?(Pure)?(Posix|Windows)Path"
    r"|collections\.(Counter|deque)|datetime\.(date|datetime|timedelta)|yacs\.config\.CfgNode|easydict\.EasyDict"
    r"|torch\.(Size|device|Tensor|b?float\d+|u?int\d+|bool|torch_version\.TorchVersion)"
)


class ForbiddenNameError(pickle.UnpicklingError):
    """The pickle names something outside the allow-list."""


class Storage(NamedTuple):
    """A run of values in the file. `start` is non-zero only for the storage views of very old files."""

    key: str
    dtype: str
    start: int


class Tensor(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Dict(dict[Any, Any]):
    def __setstate__(self, state: object) -> None:
        """Drop the `_metadata` attribute of a state dict."""


class _Inert:
    """Accepts whatever a pickle does to an object, and keeps none of it."""

    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def __setstate__(self, state: object) -> None: ...
    def __setitem__(self, key: object, value: object) -> None: ...
    def extend(self, values: object) -> None: ...


def _tensor(storage: Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object) -> Tensor:
    return Tensor(storage, offset, tuple(shape), tuple(strides))


_BUILDERS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": _Dict,
    "collections.defaultdict": lambda *_: _Dict(),
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote raw bytes as text.
        self.storages: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is handed, so it only gets strings and throwaway objects.
        full = f"{module}.{name}"
        if module in ("torch", "torch.cuda") and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        if builder := _BUILDERS.get(full):
            return lambda *args: builder(*args)
        if _INERT.fullmatch(full):
            return type("Inert", (_Inert,), {})
        raise ForbiddenNameError(full)

    def persistent_load(self, pid: Any) -> Storage:
        if pid[0] == "module":  # The legacy format's way of saving a whole nn.Module.
            raise ForbiddenNameError("torch.nn.Module")
        _, dtype, key, _device, _count, *rest = pid
        if dtype not in STORAGE_TYPES.values():
            raise pickle.UnpicklingError("a storage has no known type")
        self.storages.setdefault(str(key), dtype)
        view = rest[0] if rest else None
        return Storage(str(key), dtype, int(view[1]) if view else 0)


def load(file: io.BytesIO) -> tuple[Any, dict[str, str]]:
    """The next pickle in `file`, and the type of each storage that it refers to."""
    start = file.tell()
    # A dry run first: the unpickler allocates whatever length or memo index a damaged file declares.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count + 1:
            raise pickle.UnpicklingError("a memo index is out of range")
        if opcode.name.startswith("EXT"):  # These reach names without passing through find_class.
            raise ForbiddenNameError("a pickle extension code")
    length = file.tell() - start
    file.seek(start)
    unpickler = _Unpickler(io.BytesIO(file.read(length)))
    return unpickler.load(), unpickler.storages
