"""Unpickling a checkpoint without running anything from it.

No name in the file is ever imported. A few names map to a tensor's description or to a plain dictionary. Every other
becomes an inert Record, which only keeps what the pickle hands to it.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_TYPES = {"Float": "f4", "Half": "f2", "BFloat16": "bf16", "Double": "f8"}
_TYPES |= {"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "b1"}
STORAGE_TYPES = {f"{name}Storage": dtype for name, dtype in _TYPES.items()}

_NESTING = ("TUPLE", "FROZENSET", "REDUCE", "OBJ", "INST", "NEWOBJ")
_IN_PLACE = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD")
# 2,000 tuples in one another, or two million numbers in one.
_LEVEL = 1000
_MAX_COST = 2_000_000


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


class Record:
    """Stands for an object of any class, or for the result of any call. `name` is that class's or function's."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]

    def __new__(cls, *arguments: object, **_: object) -> Record:
        record = super().__new__(cls)  # A pickle may skip __init__.
        record.arguments = arguments
        record.state = None
        record.items = {}
        return record

    def __call__(self, *arguments: object) -> Record:
        return Record(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value

    def extend(self, values: object) -> None: ...
    def add(self, value: object) -> None: ...


def tensor(storage: Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *_: object) -> Tensor:
    sizes = offset, *shape, *strides
    if not isinstance(storage, Storage) or any(type(size) is not int or size < 0 for size in sizes):
        raise pickle.UnpicklingError("a tensor has an impossible shape")
    return Tensor(storage, offset, tuple(shape), tuple(strides))


def _parameter(values: object, *_: object) -> object:
    return values if isinstance(values, Tensor) else None


_BUILDERS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": _Dict,
    "collections.defaultdict": lambda *_: _Dict(),
    **dict.fromkeys(("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"), tensor),
    **dict.fromkeys(("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state"), _parameter),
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
        return type("Record", (Record,), {"name": full})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # The legacy format keeps a module's source beside its class.
            return pid[1]
        _, dtype, key, _device, _count, *rest = pid
        if dtype not in STORAGE_TYPES.values() or not isinstance(key, (str, int)):
            raise pickle.UnpicklingError("a storage has no known type")
        self.storages.setdefault(str(key), dtype)
        view = rest[0] if rest else None
        return Storage(str(key), dtype, int(view[1]) if view else 0)


def load(file: Any) -> tuple[Any, dict[str, str]]:
    """Return the next pickle in `file`, and the type of each storage that it refers to."""
    start = file.tell()
    _dry_run(file)
    length = file.tell() - start
    file.seek(start)
    unpickler = _Unpickler(io.BytesIO(file.read(length)))
    return unpickler.load(), unpickler.storages


def _dry_run(file: Any) -> None:
    """Refuse a pickle that would exhaust the unpickler.

    The unpickler allocates whatever length or memo index a file declares, and hashes tuples however they nest.

    That can overflow the C stack or take for ever. So this follows the stack, with the cost of hashing each item.
    """
    stack: list[int] = []
    marks: list[int] = []
    memo: dict[object, int] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        name = opcode.name
        taken = opcode.stack_before
        if name.startswith("EXT"):  # These reach names without passing through find_class.
            raise pickle.UnpicklingError("it uses a pickle extension code")
        if name.endswith("PUT") or name == "MEMOIZE":
            if isinstance(argument, int) and argument > count + 1:
                raise pickle.UnpicklingError("a memo index is out of range")
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET") or name == "DUP":
            stack.append(stack[-1] if name == "DUP" else memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "POP" and marks[-1:] == [len(stack)]:
            marks.pop()
        else:
            marked = pickletools.markobject in taken
            start = marks.pop() - taken.index(pickletools.markobject) if marked else len(stack) - len(taken)
            items = stack[start:]
            stack[start:] = []
            # What is filled in place stays what it was.
            cost = _LEVEL + sum(items) if name.startswith(_NESTING) else items[0] if name in _IN_PLACE else 1
            if cost > _MAX_COST:
                raise pickle.UnpicklingError("its tuples are nested too deeply")
            stack += [cost] * len(opcode.stack_after)
