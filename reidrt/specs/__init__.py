"""What a model file holds, in the same terms for every format: tensors, batch rule, metadata and input scaling."""

from reidrt.specs.boxmot import boxmot_record, with_boxmot_side_file
from reidrt.specs.description import CLASS_COUNT_NOTE, MAX_SIDE, SSD_NOTE, FormatName, Precision
from reidrt.specs.description import BatchRule, Description, Evidence, ModelStats, Network, TensorSpec
from reidrt.specs.description import batch_rule, fixes_batch, weight_precision
from reidrt.specs.evidence import ULTRALYTICS, scaling_evidence, with_graph_evidence
from reidrt.specs.front import InputScaling, probe_shape
from reidrt.specs.metadata import METADATA_KEY, Metadata, parse_metadata
from reidrt.specs.resolve import DEFAULT_SIZE, input_layout, resolve_network
from reidrt.specs.structure import Node
