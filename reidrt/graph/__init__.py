"""From ONNX to ONNX. Importing this package imports `onnx`, which is slow, so a warm start must not.

A pass takes a model and returns a new one, and leaves its argument as it was. One that may not apply returns None.
The helpers in `editing` work in place, on a copy that a pass has made.
"""

from reidrt.graph.accepting import with_input_for
from reidrt.graph.batch import with_batch, with_dynamic_batch
from reidrt.graph.editing import (
    NEGLIGIBLE,
    Editor,
    attributes_of,
    clone,
    computed_tensors,
    fixed_batch,
    inputs_of,
    load_onnx,
    node_title,
    pixel_dependent,
    pruned,
    replace_items,
    tidy,
    with_only_output,
)
from reidrt.graph.gates import GateGroup, find_gates, hand_out, with_gate_nodes, with_merged_gates
from reidrt.graph.gpu import graph_for_gpu
from reidrt.graph.int8 import Int8Plan, plan_int8
from reidrt.graph.interface import cut_at, standard_graph, standard_network
from reidrt.graph.precision import fp16_overflow, to_fp16
from reidrt.graph.repair import UnrepairableError
from reidrt.graph.rewrites import single_crop_graph, without_negligible_weights
from reidrt.graph.running import cycled, in_batches, reference_session, survey, with_outputs
from reidrt.graph.sideways import turned_sideways

__all__ = [
    "NEGLIGIBLE",
    "Editor",
    "GateGroup",
    "Int8Plan",
    "UnrepairableError",
    "attributes_of",
    "clone",
    "computed_tensors",
    "cut_at",
    "cycled",
    "find_gates",
    "fixed_batch",
    "fp16_overflow",
    "graph_for_gpu",
    "hand_out",
    "in_batches",
    "inputs_of",
    "load_onnx",
    "node_title",
    "pixel_dependent",
    "plan_int8",
    "pruned",
    "reference_session",
    "replace_items",
    "single_crop_graph",
    "standard_graph",
    "standard_network",
    "survey",
    "tidy",
    "to_fp16",
    "turned_sideways",
    "with_batch",
    "with_dynamic_batch",
    "with_gate_nodes",
    "with_input_for",
    "with_merged_gates",
    "with_only_output",
    "with_outputs",
    "without_negligible_weights",
]
