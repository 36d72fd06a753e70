"""Whether embeddings are right: the tolerances, parity, the self-check and fingerprints."""

from reidrt.checks.batches import batch_fault
from reidrt.checks.fingerprint import Fingerprint
from reidrt.checks.parity import Parity, compare
from reidrt.checks.selfcheck import SelfCheck, rows_one_by_one
from reidrt.checks.similarity import cosines, mean_cosine, relative_errors, rows_are_usable, unit_rows
from reidrt.checks.ties import is_tie
from reidrt.checks.tolerances import (
    COLLAPSED_COSINE,
    MAX_DRIFT,
    MAX_EXACT_ERROR,
    MAX_INT16_ERROR,
    MAX_REPAIR_ERROR,
    MAX_TENSOR_ERROR,
    MIN_COSINE,
    MIN_RESUME_COSINE,
    MIN_SAME_PREPROCESSING_COSINE,
    coarser,
)

__all__ = [
    "COLLAPSED_COSINE",
    "MAX_DRIFT",
    "MAX_EXACT_ERROR",
    "MAX_INT16_ERROR",
    "MAX_REPAIR_ERROR",
    "MAX_TENSOR_ERROR",
    "MIN_COSINE",
    "MIN_RESUME_COSINE",
    "MIN_SAME_PREPROCESSING_COSINE",
    "Fingerprint",
    "Parity",
    "SelfCheck",
    "batch_fault",
    "coarser",
    "compare",
    "cosines",
    "is_tie",
    "mean_cosine",
    "relative_errors",
    "rows_are_usable",
    "rows_one_by_one",
    "unit_rows",
]
