"""What a model file holds, in the same terms for every format: tensors, batch rule, metadata and input scaling."""

from reidrt.network.boxmot import boxmot_record
from reidrt.network.description import Description, Evidence, ModelStats, batch_rule, fixes_batch, weight_precision
from reidrt.network.metadata import METADATA_KEY, Metadata, parse_metadata
from reidrt.network.records import MAX_SIDE, BatchRule, FormatName, Network, Precision, TensorSpec
from reidrt.network.resolve import DEFAULT_SIZE, resolve_network
from reidrt.network.scaling import (
    InputScaling,
    Step,
    batch_norm,
    quantised_range,
    reversal,
    scaling_evidence,
    trace_scaling,
)

__all__ = [
    "DEFAULT_SIZE",
    "MAX_SIDE",
    "METADATA_KEY",
    "BatchRule",
    "Description",
    "Evidence",
    "FormatName",
    "InputScaling",
    "Metadata",
    "ModelStats",
    "Network",
    "Precision",
    "Step",
    "TensorSpec",
    "batch_norm",
    "batch_rule",
    "boxmot_record",
    "fixes_batch",
    "parse_metadata",
    "quantised_range",
    "resolve_network",
    "reversal",
    "scaling_evidence",
    "trace_scaling",
    "weight_precision",
]
