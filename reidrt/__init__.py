"""Person re-identification embeddings from any common model file, without PyTorch.

>>> model = reidrt.ReIDModel("osnet_x0_25_msmt17")
>>> rows = model.embed_boxes(frame, boxes)
>>> reidrt.distances(rows, rows)
"""

from reidrt import _opencv  # noqa: F401  First, so that its message is the one that a user sees.
from reidrt._version import __version__
from reidrt.errors import BackendUnavailableError, InputError, ModelError, ParityError, ReIDError, ReIDWarning
from reidrt.exporting.export import export
from reidrt.exporting.report import ExportReport
from reidrt.images.preprocess import Preprocess
from reidrt.loading.info import ModelInfo
from reidrt.model import ReIDModel
from reidrt.retrieval.calibration import CalibrationReport, calibrate
from reidrt.retrieval.distances import distances
from reidrt.retrieval.evaluation import EvaluationReport, evaluate
from reidrt.retrieval.gallery.gallery import Gallery, Matches
from reidrt.tracking.stream import StreamEmbedder
from reidrt.tracking.torchreid import FeatureExtractor
from reidrt.verification.verify import VerifyReport, verify

__all__ = [
    "BackendUnavailableError",
    "CalibrationReport",
    "EvaluationReport",
    "ExportReport",
    "FeatureExtractor",
    "Gallery",
    "InputError",
    "Matches",
    "ModelError",
    "ModelInfo",
    "ParityError",
    "Preprocess",
    "ReIDError",
    "ReIDModel",
    "ReIDWarning",
    "StreamEmbedder",
    "VerifyReport",
    "__version__",
    "calibrate",
    "distances",
    "evaluate",
    "export",
    "verify",
]
