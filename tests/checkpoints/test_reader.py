import argparse
import collections
import io
import json
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from reidrt import ModelError
from tests.support.torch_files import Call, Name, read_weights, saved, tensors, view

ARRAYS = {
    "conv.weight": np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2),
    "half": np.array([0.5, -2], np.float16),
    "steps": np.array(7),
}
every_style = pytest.mark.parametrize("style", ["zip", "legacy", "python2"])


def assert_read(content, wanted=ARRAYS):
    weights = read_weights(content, "a.pt")
    assert {key: value.tolist() for key, value in weights.items()} == {k: v.tolist() for k, v in wanted.items()}


@every_style
def test_plain_state_dict(style):
    assert_read(saved(tensors(ARRAYS), style))


@every_style
@pytest.mark.parametrize("wrapper", ["state_dict", "model", "model_state_dict"])
def test_training_checkpoint(style, wrapper):
    old_scalar = Call(Name("numpy.core.multiarray", "scalar"), np.dtype("f8"), struct.pack("<d", 0.9))
    root = {
        wrapper: tensors({f"module.{key}": value for key, value in ARRAYS.items()}),
        "rank1": old_scalar,
        "history": [np.float32(0.5), np.arange(3)],
        "optimizer": {"state": {1: tensors({"exp_avg": np.ones(4, np.float32)})}, "param_groups": [{"lr": 0.1}]},
        "scheduler": {"milestones": collections.Counter([20, 40]), "seen": {1, 2}},
        "state": collections.defaultdict(dict, a=1),
        "args": argparse.Namespace(lr=0.1),
    }
    assert_read(saved(root, style))


@every_style
def test_views_parameters_and_bfloat16(style):
    values = np.arange(10, dtype=np.float32)
    parameter = Call(Name("torch._utils", "_rebuild_parameter"), view(values, 0, (2,), (1,)), True, {})
    root = {"turned": view(values, 2, (3, 2), (1, 3)), "parameter": parameter}
    root |= tensors({"brain": np.array([0x3F80, 0xC020], np.uint16)})
    wanted = {"turned": values[2:8].reshape(2, 3).T, "parameter": values[:2], "brain": np.array([1, -2.5])}
    assert_read(saved(root, style), wanted)


def test_safetensors():
    assert_read(safetensors.numpy.save(ARRAYS))
    header = json.dumps({"brain": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    assert_read(struct.pack("<q", len(header)) + header + b"\x80\x3f\x20\xc0", {"brain": np.array([1, -2.5])})


@every_style
@pytest.mark.parametrize(
    "name",
    ["os.mkdir", "builtins.eval", "builtins.getattr", "numpy.load", "torch.load", "torch.storage._load_from_bytes"],
)
def test_nothing_that_a_file_names_runs(tmp_path, style, name):
    call = Call(Name(*name.rsplit(".", 1)), str(tmp_path / "ran"))
    assert_read(saved({"state_dict": tensors(ARRAYS), "extra": call}, style))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [(0, (5,), (1,)), (3, (2,), (1,)), (0, (2,), (10**9,)), (-1, (2,), (1,)), (1, (2,), (-2,)), (0, (10**9,), (0,))],
)
def test_a_tensor_cannot_reach_outside_its_storage(offset, shape, strides):
    with pytest.raises(ModelError, match="damaged"):
        read_weights(saved({"w": view(np.ones(4, np.float32), offset, shape, strides)}), "a.pt")


@pytest.mark.parametrize("content", [b"\x80\x02]r\xff\xff\xff\x7f.", b"\x80\x04\x8e" + struct.pack("<q", 1 << 40)])
def test_declared_sizes_are_not_allocated(content):
    with pytest.raises(ModelError, match="memo index|only 0 remain"):
        read_weights(content, "a.pt")


@pytest.mark.parametrize("style", ["zip", "legacy", "safetensors"])
def test_damage_gives_only_our_error(style):
    content = safetensors.numpy.save(ARRAYS) if style == "safetensors" else saved(tensors(ARRAYS), style)
    for length in range(len(content)):
        with pytest.raises(ModelError, match="a.pt"):
            read_weights(content[:length], "a.pt")
    random, refused = np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.integers(256)
        try:
            read_weights(bytes(damaged), "a.pt")
        except ModelError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("entries", "message"), [(["m/data.pkl", "m/constants.pkl"], "TorchScript"), (["m.onnx"], "not a PyTorch")]
)
def test_other_zip_files(entries, message):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            archive.writestr(entry, b"")
    with pytest.raises(ModelError, match=message):
        read_weights(file.getvalue(), "a.pt")


def test_no_weights_inside():
    with pytest.raises(ModelError, match="holds the keys epoch, teacher, but no weights"):
        read_weights(saved({"epoch": 3, "teacher": {"name": "a"}}), "a.pt")
