"""Whether embeddings are right: the tolerances, parity, the self-check and fingerprints."""

from reidrt.parity.comparison import Parity, are_usable, compare, cosines, mean_cosine, relative_errors, unit_vectors
from reidrt.parity.fingerprint import Fingerprint
from reidrt.parity.selfcheck import SelfCheck, batch_fault, embed_one_by_one
from reidrt.parity.ties import is_tie
from reidrt.parity.tolerances import COLLAPSED_COSINE, MIN_COSINE, MIN_RESUME_COSINE, MIN_SAME_PREPROCESSING_COSINE
from reidrt.parity.tolerances import MAX_DETECTION_ERROR, MAX_DRIFT, MAX_EXACT_ERROR, MAX_INT16_ERROR
from reidrt.parity.tolerances import MAX_REPAIR_ERROR, MAX_TENSOR_ERROR, coarser
