"""Small convolutional networks, written in ONNX's text syntax."""

import re
import zlib

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

from tests.support import tiny


def network(path, body, *, batch=1, opset=17, outputs="float[m, d] y"):
    """`body` goes from `f`, which is (batch, 8, 16, 8) features of the image `x`, to the outputs.

    A name like w_8x3 is a random float constant of that shape, p_8 a positive one, <1,-1> an int64
    vector and <0.5> a float scalar. The nodes are named n0, n1 and so on, counted within `body`.
    """
    constants = {}

    def literal(match):
        text, name = match[1], f"k{len(constants)}"
        values = np.array(text.split(","), np.float32 if "." in text else np.int64)
        constants[name] = values.reshape(()) if "." in text and "," not in text else values
        return name

    body = "f = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w_8x3x3x3)\n" + re.sub(r"<([-\d.,e]+)>", literal, body)
    for name, kind, sides in re.findall(r"\b(([wp])\d*_([\dx]+))\b", body):
        shape, random = [*map(int, sides.split("x"))], np.random.default_rng(zlib.crc32(name.encode()))
        values = random.uniform(0.5, 1.5, shape) if kind == "p" else random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        constants[name] = values.astype(np.float32)
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = parser.parse_model(f"{header} g (float[{batch}, 3, 32, 16] x) => ({outputs}) {{ {body} }}")
    for number, node in enumerate(model.graph.node, -1):
        node.name = f"n{number}" if number >= 0 else "stem"
    model.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in constants.items())
    onnx.save(model, path)
    return path


def images(count, seed=0):
    return np.random.default_rng(seed).normal(0, 1, (count, 3, *tiny.SIZE)).astype(np.float32)


def plain_run(path, batch):
    """The file in ONNX Runtime, with nothing of reidrt around it."""
    session = onnxruntime.InferenceSession(str(path))
    return session.run(None, {session.get_inputs()[0].name: batch})[0]


def one_by_one(path, batch, size=1):
    return np.stack([plain_run(path, np.repeat(image[None], size, 0)).reshape(size, -1)[0] for image in batch])
