"""Each parser of our own, with sound inputs for it. A seeded test and benchmarks/fuzz.py both damage those."""

import io
import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

from reidrt import Preprocess, ReIDError
from reidrt.backends.tensorrt import describe as tensorrt
from reidrt.checkpoints.building import build
from reidrt.checkpoints.reader import Checkpoint, read_weights
from reidrt.datasets.detections import read_detections
from reidrt.network import metadata
from reidrt.retrieval.gallery import file as gallery_file
from tests.support import torch_files

_folder = tempfile.TemporaryDirectory()


def _as_file(content):
    Path(_folder.name, "input").write_bytes(content)
    return Path(_folder.name, "input")


def _checkpoint(content):
    read_weights(content, "a.pt")
    with pytest.raises(ReIDError):  # No sample holds a whole network.
        build(Checkpoint(io.BytesIO(content), "a.pt"), None, None)


def _detections(content):
    found = read_detections(_as_file(content))
    assert found.boxes.shape == (len(found.frames), 4) and found.frames.min() >= 0


def _engine_prefix(content):
    header, plan = tensorrt.split_header(content)
    assert content.endswith(plan) and (isinstance(header, dict) or plan == content)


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
