"""What a model file holds, in the same terms for every format: tensors, batch rule, metadata and input scaling."""

from reidrt.network.boxmot import boxmot_record, with_boxmot_side_file
from reidrt.network.description import Description, Evidence, ModelStats, batch_rule, fixes_batch, weight_precision
from reidrt.network.evidence import ULTRALYTICS, scaling_evidence, with_graph_evidence
from reidrt.network.front import InputScaling, probe_shape
from reidrt.network.metadata import METADATA_KEY, Metadata, parse_metadata
from reidrt.network.records import MAX_SIDE, BatchRule, FormatName, Network, Precision, TensorSpec
from reidrt.network.resolve import DEFAULT_SIZE, resolve_network
from reidrt.network.structure import Node

__all__ = [
    "DEFAULT_SIZE",
    "MAX_SIDE",
    "METADATA_KEY",
    "ULTRALYTICS",
    "BatchRule",
    "Description",
    "Evidence",
    "FormatName",
    "InputScaling",
    "Metadata",
    "ModelStats",
    "Network",
    "Node",
    "Precision",
    "TensorSpec",
    "batch_rule",
    "boxmot_record",
    "fixes_batch",
    "parse_metadata",
    "probe_shape",
    "resolve_network",
    "scaling_evidence",
    "weight_precision",
    "with_boxmot_side_file",
    "with_graph_evidence",
]
