"""Finding a TFLite interpreter."""

from typing import Any

import numpy as np

from reidrt.libraries import Library

_LITERT = Library("LiteRT", "tflite", ("ai_edge_litert.interpreter", "tflite_runtime.interpreter"))


def interpreter_module() -> Any:
    """Import LiteRT's interpreter, or else tflite-runtime's."""
    module = _LITERT.load()
    if module.__name__.startswith("tflite_runtime") and not np.__version__.startswith("1."):
        # It imports, then fails with a SystemError on first use.
        raise _LITERT.unavailable(f"tflite-runtime needs 'numpy<2', not {np.__version__}")
    return module
