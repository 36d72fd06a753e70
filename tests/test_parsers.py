"""Damaged input gives only our own errors."""

import pickle
import random

import onnx
import pytest

import reidrt
from tests.support import tiny
from tests.support.parsers import PARSERS, accepts
from tests.support.processes import python

SPLINTERS = [
    b"",
    b"\0",
    b"\xff" * 8,
    b"-",
    b"9" * 400,
    b"1e999",
    b"NaN",
    b"null",
    b'"',
    b"[" * 2000,
    b"\n",
    b",",
    b"{}",
]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "checkpoint")) for name in PARSERS]
)
def test_seeded_damage(name):
    chance, samples, verdicts = random.Random(name), PARSERS[name][1], set()
    assert all(accepts(name, sample) for sample in samples)
    for _ in range(1500):
        content = chance.choice(samples)
        for _ in range(chance.randint(1, 3)):
            start, splinter = (
                chance.randrange(len(content) + 1),
                chance.choice([*SPLINTERS, *[chance.randbytes(1)] * 9]),
            )
            content = content[:start] + splinter + content[start + chance.choice([0, 1, 1, len(splinter), 9999]) :]
        verdicts.add(accepts(name, content))
    assert False in verdicts or name == "engine-prefix"  # Whatever has no header is all plan.


@pytest.mark.slow
@pytest.mark.parametrize(
    "nesting", [pickle.TUPLE1 * 500_000, (pickle.DUP + pickle.TUPLE2) * 80], ids=["deep", "doubling"]
)
def test_a_tuple_that_could_not_be_hashed(tmp_path, nesting):
    (tmp_path / "a.pt").write_bytes(
        b"\x80\x02" + pickle.EMPTY_DICT + pickle.NONE + nesting + pickle.NONE + pickle.SETITEM + pickle.STOP
    )
    done = python("-m", "reidrt", "inspect", tmp_path / "a.pt")
    assert done.returncode == 2 and "nested too deeply" in done.stderr


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "opencv"])
def test_a_tensor_in_a_branch_cannot_point_outside_the_folder(tmp_path, backend):
    model = onnx.load(path := tiny.onnx_file(tmp_path / "a.onnx"))
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[1], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="../weights")
    branch = onnx.helper.make_graph([], "branch", [], [], [tensor])
    model.graph.node.append(onnx.helper.make_node("If", ["c"], ["r"], then_branch=branch, else_branch=branch))
    path.write_bytes(model.SerializeToString())
    with pytest.raises(reidrt.ModelError, match="outside its folder"):
        reidrt.ReIDModel(path, backend=backend)
