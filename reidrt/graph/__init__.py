"""From ONNX to ONNX. Importing this package imports `onnx`, which is slow, so a warm start must not.

A pass takes a model and returns a new one, and leaves its argument as it was. One that may not apply returns None.
The helpers in `editing` work in place, on a copy that a pass has made.
"""

from reidrt.graph.accepting import with_input_for
from reidrt.graph.batch import with_batch, with_dynamic_batch
from reidrt.graph.editing import (
    NEGLIGIBLE,
    CycleError,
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
from reidrt.graph.gpu import graph_for_gpu
from reidrt.graph.int8 import Int8Plan, plan_int8
from reidrt.graph.interface import cut_at, standard_graph, standard_network
from reidrt.graph.precision import fp16_overflow, to_fp16
from reidrt.graph.repair import UnrepairableError
from reidrt.graph.running import cycled, in_batches, reference_session, survey, with_outputs

__all__ = [
    "NEGLIGIBLE",
    "CycleError",
    "Editor",
    "Int8Plan",
    "UnrepairableError",
    "attributes_of",
    "clone",
    "computed_tensors",
    "cut_at",
    "cycled",
    "fixed_batch",
    "fp16_overflow",
    "graph_for_gpu",
    "in_batches",
    "inputs_of",
    "load_onnx",
    "node_title",
    "pixel_dependent",
    "plan_int8",
    "pruned",
    "reference_session",
    "replace_items",
    "standard_graph",
    "standard_network",
    "survey",
    "tidy",
    "to_fp16",
    "with_batch",
    "with_dynamic_batch",
    "with_input_for",
    "with_only_output",
    "with_outputs",
]
