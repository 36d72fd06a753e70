"""From embeddings to answers: distances, the gallery, evaluation, and the readers of their inputs."""

from reidrt.retrieval.calibration import CalibrationReport, calibrate
from reidrt.retrieval.distance import distances
from reidrt.retrieval.embedding import Embedded, embed_each_frame, embed_footage, prefetch
from reidrt.retrieval.evaluation import EvaluationReport, Histogram, Progress, evaluate, opened
from reidrt.retrieval.gallery.gallery import Gallery, Matches
from reidrt.retrieval.gallery.tags import as_number
