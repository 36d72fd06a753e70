"""Each parser of our own, with sound inputs for it. A seeded test and benchmarks/fuzz.py both damage those."""

import io
import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

from reidrt import Preprocess, ReIDError
from reidrt.backends.openvino.document import read_document
from reidrt.backends.openvino.reader import ir_as_onnx
from reidrt.backends.tensorrt import format as tensorrt
from reidrt.checkpoints.building import build
from reidrt.checkpoints.reader import Checkpoint
from reidrt.errors import as_model_error
from reidrt.retrieval.gallery import file as gallery_file
from reidrt.specs import metadata
from reidrt.tables.detections import read_detections
from tests.support import torch_files

_folder = tempfile.TemporaryDirectory()


def _as_file(content):
    Path(_folder.name, "input").write_bytes(content)
    return Path(_folder.name, "input")


def _checkpoint(content):
    torch_files.read_weights(content, "a.pt")
    with pytest.raises(ReIDError):  # No sample holds a whole network.
        build(Checkpoint(io.BytesIO(content), "a.pt"), None, None)


def _detections(content):
    found = read_detections(_as_file(content))
    assert found.boxes.shape == (len(found.frames), 4) and found.frames.min() >= 0


def _engine_prefix(content):
    header, plan = tensorrt.split_header(content)
    assert content.endswith(plan) and (isinstance(header, dict) or plan == content)


def _ir(content):
    Path(_folder.name, "input.bin").write_bytes(_IR_WEIGHTS)
    with as_model_error("It is damaged", "Export it again."):  # As loading calls it.
        onnx.checker.check_model(ir_as_onnx(read_document(_as_file(content), "a.xml"), _IR_WEIGHTS, "a.xml"))


def _ir_sample():
    """A convolution with its bias, an instance norm, a pool and a reshape."""
    window = 'strides="1,1" pads_begin="0,0" pads_end="0,0"'
    layers = [
        ("Parameter", 'shape="1,3,4,4" element_type="f32"', [], "1,3,4,4"),
        ("Const", 'shape="2,3,1,1" element_type="f16" offset="32" size="12"', [], "2,3,1,1"),
        ("Convolution", window, [0, 1], "1,2,4,4"),
        ("Const", 'shape="2,1,1" element_type="f32" offset="32" size="8"', [], "2,1,1"),
        ("Add", "", [2, 3], "1,2,4,4"),
        ("Const", 'shape="2" element_type="i64" offset="0" size="16"', [], "2"),
        ("MVN", 'eps="1e-5" normalize_variance="true"', [4, 5], "1,2,4,4"),
        ("MaxPool", f'{window} kernel="2,2"', [6], "1,2,3,3"),
        ("Const", 'shape="2" element_type="i64" offset="16" size="16"', [], "2"),
        ("Reshape", 'special_zero="true"', [7, 8], "1,18"),
        ("Result", "", [9], "1,18"),
    ]
    text = edges = ""
    for number, (kind, attributes, sources, shape) in enumerate(layers):
        version = 6 if kind == "MVN" else 1
        ports = "".join(f'<port id="{port}"/>' for port in range(len(sources)))
        sides = "".join(f"<dim>{side}</dim>" for side in shape.split(","))
        text += f'<layer id="{number}" name="n{number}" type="{kind}" version="opset{version}"><data {attributes}/>'
        text += f'<input>{ports}</input><output><port id="9">{sides}</port></output></layer>'
        for port, source in enumerate(sources):
            edges += f'<edge from-layer="{source}" from-port="9" to-layer="{number}" to-port="{port}"/>'
    return f'<net version="11"><layers>{text}</layers><edges>{edges}</edges></net>'.encode()


_IR_WEIGHTS = np.int64([2, 3, 0, -1]).tobytes() + np.ones(6, np.float16).tobytes()
_WEIGHTS = {
    "state_dict": torch_files.tensors({"a.weight": np.ones((2, 3), "f4"), "b": np.arange(4)}),
    "epoch": (1, 2.0),
}
_OBJECTS = {
    "model": torch_files.module_of({"backbone.bn1.weight": np.ones(2, "f4")}),
    "ema": {"conv.0.weight": np.ones((2, 2), "f2")},
    "settings": torch_files.Call(torch_files.Name("my", "Settings"), 1, state={"a": [2]}, items={"b": {3}}),
    "img_size": [64, 32],
    "preprocess": "resize_pad",
}
_SAFETENSORS = b'\x36\0\0\0\0\0\0\0{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}\0\0\x80\x3f'
_RECORD = metadata.Metadata(Preprocess(mean=(1, 2, 3)), (256, 128), "osnet_x0_25").to_json().encode()
_ENGINE = {"engine": {"sha256": "0", "precision": "fp16", "built_with": "TensorRT"}}

PARSERS = {
    "checkpoint": (
        _checkpoint,
        [
            *(torch_files.saved(root, style) for root in (_WEIGHTS, _OBJECTS) for style in ("zip", "legacy")),
            pickle.dumps({"base.cls_token": np.ones((1, 1, 2), "f4"), "base.pos_embed": np.ones((1, 5, 2), "f4")}, 5),
            _SAFETENSORS,
        ],
    ),
    "ir": (_ir, [_ir_sample()]),
    "engine-prefix": (_engine_prefix, [b'\x17\0\0\0{"args": {"half": 1}}  ftrt']),
    "engine-record": (
        lambda content: tensorrt._record(_as_file(content)),
        [json.dumps(json.loads(_RECORD) | _ENGINE).encode()],
    ),
    "metadata": (lambda content: metadata.parse_metadata(content.decode(errors="replace"), "a.onnx"), [_RECORD]),
    "detections": (
        _detections,
        [b"1,-1,10.5,20,30,40,0.9\n2,-1,1e2,2,3,4,1\n", b'frame;x1;y1;x2;y2\r\n"1";2,5;3;40;50\r\n'],
    ),
    "gallery": (
        lambda content: gallery_file.read(io.BytesIO(content), "a.npz"),
        [(Path(__file__).parents[1] / "fixtures/gallery-v1.npz").read_bytes()],
    ),
}


def accepts(name, content):
    """Whether the parser took it. Anything but our own error is raised."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            PARSERS[name][0](content)
    except ReIDError as error:
        assert not isinstance(error.__cause__, MemoryError)
        return False
    return True
