"""The evaluator that serves where there is no ONNX Runtime, held to ONNX Runtime."""

import numpy as np
import onnx
import pytest

from reidrt.onnx_graphs import reference_session
from reidrt.onnx_graphs.evaluator import evaluator


@pytest.mark.parametrize(
    "node",
    [
        "Conv <kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 2, 1], group = 2> (x, w, b)",
        "Conv <strides = [1, 3], dilations = [2, 3], group = 2> (x, w)",
        'Conv <kernel_shape = [3, 2], auto_pad = "SAME_UPPER", group = 2> (x, w)',
        "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
        "MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (x)",
        "AveragePool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 0, 0]> (x)",
        "AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x)",
    ],
)
def test_windows_agree(node):
    header = '<ir_version: 8, opset_import: ["" : 13]> net (float[2, 4, 9, 7] x) => (float[n, c, h, w] y)'
    model = onnx.parser.parse_model(f"{header} {{ y = {node} }}")
    random = np.random.default_rng(0)
    for name, shape in (("w", (6, 2, 3, 2)), ("b", (6,))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(size=shape).astype("f4"), name))
    feeds = {"x": random.normal(size=(2, 4, 9, 7)).astype(np.float32)}
    np.testing.assert_allclose(evaluator(model).run(None, feeds)[0], reference_session(model)(feeds)[0], atol=1e-5)
