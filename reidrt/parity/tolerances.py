"""Every limit on how far embeddings may differ. docs/export.md lists those that users meet.

An engine that does not tell its precision is held to FP16's limits, since that is what most are built in.
"""

from reidrt.specs import Precision

# One network in two forms, crop for crop.
MIN_COSINE: dict[Precision, float] = {"fp32": 0.9999, "int16": 0.9999}
MIN_COSINE |= {"fp16": 0.999, "unknown": 0.999, "bf16": 0.99, "int8": 0.9}
MIN_MEAN_COSINE = 0.97
MAX_FP32_ERROR = 0.005  # Of a row's length.

# The same, in the distances between crops.
MAX_DISTANCE_ERROR: dict[Precision, float] = {"fp32": 0.02, "fp16": 0.05, "unknown": 0.05, "bf16": 0.1, "int8": 0.2}
MIN_NEIGHBOURS_KEPT = 0.9
NEIGHBOUR_TIE = 0.1  # Neighbours this close, as a share of the mean distance, may trade places.

# A form that does the same arithmetic in another order, relative to a row's length.
MAX_EXACT_ERROR = 1e-4
# The native engine's integer products against FP32. An error within this has a cosine above 0.99999.
MAX_INT16_ERROR = 4.4e-3

# One crop's row from run to run, relative to its length. Kernels change with the batch size and the thread count, and
# below FP32 their rounding shows. A cosine would not do: it is near 1 between any two rows of a collapsed model.
MAX_DRIFT: dict[Precision, float] = {"fp32": 1e-3, "fp16": 0.05, "unknown": 0.05, "bf16": 0.05, "int8": 0.05}

# Tensors inside two graphs, relative to their size.
MAX_TENSOR_ERROR: dict[Precision, float] = {"fp32": 2e-4, "fp16": 0.01, "bf16": 0.03, "int8": 0.1}
MAX_REPAIR_ERROR = 0.01  # Loose enough for a quantised graph's rounding. The export's own check is the strict one.

# One detector in two forms: its best scores, and its boxes as shares of the input.
MAX_DETECTION_ERROR: dict[Precision, float] = {"fp32": 0.01, "fp16": 0.03, "unknown": 0.03, "bf16": 0.1, "int8": 0.15}

# The mean cosine between unlike figures. Working models stay below 0.9, and collapsed ones pass 0.99.
COLLAPSED_COSINE = 0.98

# Two kinds of preprocessing that a network cannot tell apart.
MIN_SAME_PREPROCESSING_COSINE = 0.999

# Two fingerprints. Two checkpoints of one architecture reach about 0.5, and a poor INT8 copy can fall to 0.7 on
# single figures. A resumed job must go on with the very same rows.
MIN_FINGERPRINT_COSINE = 0.95
MIN_QUANTISED_FINGERPRINT_COSINE = 0.75
MIN_RESUME_COSINE = 0.9999


def coarser(*precisions: Precision) -> Precision:
    """Return the precision with the loosest limits."""
    return min(precisions, key=MIN_COSINE.__getitem__)
