"""From ONNX to ONNX. Importing this package imports `onnx`, which is slow, so a warm start must not.

A pass takes a model and returns a new one, and leaves its argument as it was. One that may not apply returns None.
The helpers in `editing` work in place, on a copy that a pass has made.
"""

from reidrt.onnx_graphs.batch import with_batch, with_dynamic_batch
from reidrt.onnx_graphs.editing import NEGLIGIBLE, CycleError, Editor, clone, load_onnx, pruned, replace_items, tidy
from reidrt.onnx_graphs.editing import attributes_of, computed_tensors, fixed_batch, inputs_of, node_title
from reidrt.onnx_graphs.editing import pixel_dependent, with_only_outputs
from reidrt.onnx_graphs.int8 import Int8Plan, plan_int8
from reidrt.onnx_graphs.interface import cut_at, standard_graph, standard_network, with_input_for
from reidrt.onnx_graphs.precision import fp16_overflow, to_fp16
from reidrt.onnx_graphs.repair import UnrepairableError
from reidrt.onnx_graphs.running import cycled, in_batches, reference_session, survey, with_outputs
