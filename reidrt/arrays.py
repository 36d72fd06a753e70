"""Array types that the whole package shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reidrt.errors import InputError, reason

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
Embeddings: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]


def as_numbers(value: object, what: str, kinds: str = "uif") -> Array:
    """View anything array-like as an array of real numbers, without copying an array."""
    try:
        array = np.asarray(value if isinstance(value, np.ndarray) else _on_host(value))
    except Exception as error:  # Ragged lists, and whatever `__array__` raises.
        raise InputError(f"Cannot read {_in_sentence(what)} as an array of numbers: {reason(error)}.") from error
    if array.dtype.kind not in kinds:
        raise InputError(
            f"Expected an array of numbers for {_in_sentence(what)}, got {type(value).__name__} ({array.dtype})."
        )
    return array


def _in_sentence(what: str) -> str:
    return what[:1].lower() + what[1:]


def _on_host(value: Any) -> Any:
    """PyTorch's and CuPy's arrays do not leave a GPU, or a gradient's graph, unless they are told to."""
    if isinstance(value, (list, tuple)):
        return [_on_host(item) for item in value]
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        tensor = value.detach().cpu()
        return (tensor.float() if str(tensor.dtype).endswith("bfloat16") else tensor).numpy()
    return value.get() if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get") else value
