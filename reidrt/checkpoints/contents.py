"""Finding the weights in whatever a trainer saved: dictionaries in one another, whole modules, and NumPy arrays."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.checkpoints.unpickle import Record, Tensor

AnyTensor: TypeAlias = Tensor | Array
WeightSet: TypeAlias = dict[str, AnyTensor]

_USUAL_PLACES = ("state_dict", "model_state_dict", "model_state", "model", "net", "net_dict", "network", "weights")
_WRAPPING_MODULES = ("module", "_orig_mod")  # From DataParallel, AveragedModel and torch.compile.
_MAX_DEPTH = 8
_MAX_MODULES = 20_000  # Modules may be shared, so a small file can name very many.


def weight_sets(root: Any) -> dict[str, WeightSet]:
    """Return each dictionary or module that holds tensors, by its place. Those in the usual places come first."""
    found: dict[tuple[str, ...], WeightSet] = {}
    seen = set()
    pending: deque[tuple[tuple[str, ...], Any]] = deque([((), root)])
    while pending:
        place, value = pending.popleft()
        if id(value) in seen or len(place) > _MAX_DEPTH:
            continue
        seen.add(id(value))
        entries = _entries(value)
        is_module = "_modules" in entries and "_parameters" in entries
        tensors = {}
        for key, item in _module_entries(value) if is_module else entries.items():
            if (tensor := _as_tensor(item)) is not None:
                tensors[key] = tensor
            elif not is_module and isinstance(item, (dict, list, tuple, Record)):
                pending.append(((*place, key), item))
        if tensors:
            found[place] = _unwrapped(tensors)

    def rank(place: tuple[str, ...]) -> tuple[bool, list[int]]:
        ranks = [_USUAL_PLACES.index(key) if key in _USUAL_PLACES else len(_USUAL_PLACES) for key in place]
        return len(_USUAL_PLACES) in ranks, ranks or [len(_USUAL_PLACES)]

    return {"/".join(place): found[place] for place in sorted(found, key=rank)}


def settings_in(root: Any) -> dict[str, Any]:
    return _entries(root) if isinstance(root, (dict, Record)) else {}


def _entries(value: Any) -> dict[str, Any]:
    """Return what a container holds, or an object's attributes, by name."""
    if isinstance(value, Record):
        return _entries(value.state if isinstance(value.state, dict) else None) | _entries(value.items)
    if isinstance(value, dict):
        return {str(key): item for key, item in value.items() if isinstance(key, (str, int))}
    return {str(position): item for position, item in enumerate(value)} if type(value) in (list, tuple) else {}


def _module_entries(root: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a pickled nn.Module's `state_dict` would."""
    pending = deque([("", root)])
    for _ in range(_MAX_MODULES):
        if not pending:
            return
        prefix, module = pending.popleft()
        attributes = _entries(module)
        unsaved = attributes.get("_non_persistent_buffers_set") or ()
        if isinstance(unsaved, Record):  # A set, in the older pickle protocols.
            unsaved = unsaved.arguments[0] if unsaved.arguments else ()
        for part in ("_parameters", "_buffers"):
            yield from ((prefix + k, item) for k, item in _entries(attributes.get(part)).items() if k not in unsaved)
        pending += [(f"{prefix}{key}.", child) for key, child in _entries(attributes.get("_modules")).items()]
        if len(prefix) > 1000 or len(pending) > _MAX_MODULES:
            break
    raise ValueError("its modules contain each other")


def _unwrapped(tensors: WeightSet) -> WeightSet:
    """Drop the names of wrapping modules, unless they are all that tells two tensors apart."""
    bare = {".".join(p for p in key.split(".") if p not in _WRAPPING_MODULES): t for key, t in tensors.items()}
    return bare if len(bare) == len(tensors) else tensors


def _as_tensor(value: Any) -> AnyTensor | None:
    """Return a tensor as it is, or make the array that a record of NumPy's describes. None for anything else."""
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Record) or not value.name.startswith("numpy."):
        return None
    if value.name.endswith("._reconstruct"):
        *_, shape, dtype, is_fortran, data = value.state
    elif value.name.endswith("._frombuffer"):
        data, dtype, shape, order = value.arguments[:4]
        is_fortran = order == "F"
    else:
        return None
    code = dtype.arguments[0]
    if not isinstance(code, str) or not re.fullmatch(r"f[248]|[iu][1248]", code):
        return None
    if isinstance(data, Record):  # The older pickle protocols spell bytes as text.
        data = data.arguments[0] if data.arguments else b""
    content = data.encode("latin1") if isinstance(data, str) else data
    values = np.frombuffer(content, (">" if dtype.state[1] == ">" else "<") + code)
    return values.reshape(shape, order="F" if is_fortran else "C")
