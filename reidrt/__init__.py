"""Person re-identification embeddings from any common model file, without PyTorch.

>>> model = reidrt.ReIDModel("omz_0288")
>>> rows = model.embed_boxes(frame, boxes)
>>> reidrt.distances(rows, rows)
"""

import importlib
from typing import TYPE_CHECKING

from reidrt import libraries  # noqa: F401  It turns the runtimes' telemetry off.
from reidrt._version import __version__
from reidrt.errors import BackendUnavailableError, InputError, ModelError, ParityError, ReIDError, ReIDWarning

if TYPE_CHECKING:
    from reidrt.detection import Detector, open_detector
    from reidrt.exporting import ExportReport, export
    from reidrt.identity import Linker, LinkResult, link
    from reidrt.images import Preprocess
    from reidrt.integrations import FeatureExtractor, StreamEmbedder
    from reidrt.loading.reid import ModelInfo
    from reidrt.model import ReIDModel
    from reidrt.retrieval import CalibrationReport, EvaluationReport, Gallery, Matches, calibrate, distances, evaluate
    from reidrt.verification import VerifyReport, verify
    from reidrt.video import PeopleResult, find_people
else:
    # Those that import least come first.
    _MODULES = "model", "detection", "retrieval", "integrations", "identity", "verification", "video", "exporting"

    def __getattr__(name: str) -> object:
        """Import the rest of the public names at their first use, which shortens a tracker's start."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"reidrt.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'reidrt' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["FeatureExtractor", "ModelInfo", "Preprocess", "ReIDModel", "StreamEmbedder", "__version__"]
__all__ += ["Detector", "LinkResult", "Linker", "PeopleResult", "find_people", "link", "open_detector"]
__all__ += ["CalibrationReport", "EvaluationReport", "Gallery", "Matches", "calibrate", "distances", "evaluate"]
__all__ += ["ExportReport", "VerifyReport", "export", "verify"]
__all__ += ["BackendUnavailableError", "InputError", "ModelError", "ParityError", "ReIDError", "ReIDWarning"]
