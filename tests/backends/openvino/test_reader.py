"""Reading an IR without OpenVINO: against OpenVINO itself, and on files that must be refused."""

import re

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

import reidrt
from reidrt.backends.openvino.reader.operators import OPERATORS
from reidrt.parity import relative_errors
from tests.support import tiny
from tests.support.processes import python
from tests.support.torch_files import checkpoint_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
OPTIONS = {"preprocess": "torchreid"}


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def pooled(x):
    return ops.reduce_mean(x, [2, 3])


def grouped_norm(x, groups=2):
    means = ops.reduce_mean(x, [2, 3], keep_dims=True)
    normed = ops.mvn(ops.reshape(means, [0, groups, -1], True), [2], True, 1e-3, "inside_sqrt")
    return x * ops.sigmoid(ops.reshape(normed, ops.shape_of(means), True) * weights(1, 8, 1, 1))


def shared_result(x):
    """Nothing may be folded into a convolution whose result is read twice."""
    y = ops.convolution(x, weights(8, 8, 1, 1), [1, 1], [0, 0], [0, 0], [1, 1])
    return (y * weights(1, 8, 1, 1)) * (y + weights(8, 1, 1))


BODIES = {
    "uneven padding": lambda x: ops.convolution(x, weights(4, 8, 3, 2), [2, 1], [0, 2], [1, 0], [1, 2]) + weights(1),
    "same padding": lambda x: ops.convolution(x, weights(4, 8, 2, 2), [1, 1], [0, 0], [0, 0], [1, 1], "same_lower"),
    "groups": lambda x: ops.group_convolution(x, weights(2, 3, 4, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1]),
    "a gain per row": lambda x: ops.relu(x * weights(16, 1) + weights(8)),
    "a shared result": shared_result,
    "max pool": lambda x: ops.max_pool(x, [2, 2], [1, 1], [0, 0], [0, 0], [3, 3], "ceil").output(0),
    "mean pool": lambda x: ops.avg_pool(x, [2, 2], [1, 1], [1, 1], [3, 3], True),
    "mean pool with its padding": lambda x: ops.avg_pool(x, [2, 2], [1, 1], [1, 1], [3, 3], False),
    "arithmetic": lambda x: ops.maximum(weights(1) - x, ops.minimum(x, ops.sqrt(ops.exp(x)))) / ops.exp(ops.tanh(x)),
    "power": lambda x: ops.power(ops.sigmoid(x), np.float32(3)),
    "activations": lambda x: ops.elu(x, 0.7) + ops.clamp(x, -0.2, 1) + ops.hswish(x) + ops.hsigmoid(x),
    "swish": lambda x: ops.swish(x, np.float32(2)) + ops.softmax(x, 2),
    "a slope per channel": lambda x: ops.prelu(x, weights(8)),
    "instance norm": lambda x: ops.relu(ops.mvn(x, [2, 3], True, 1e-2, "inside_sqrt") * weights(1, 8, 1, 1)),
    "layer norm": lambda x: ops.relu(ops.mvn(x, [1, 2, 3], True, 0.1, "inside_sqrt")),
    "other norms": lambda x: ops.mvn(x, [3], True, 0.1, "outside_sqrt") * ops.mvn(x, [-1], False, 1.0, "inside_sqrt"),
    "group norm": grouped_norm,
    "groups of one": lambda x: grouped_norm(x, groups=8),
    "unit length": lambda x: ops.normalize_l2(x, [1], 0.5, "max") * ops.normalize_l2(x, [1], 0.5, "add"),
    "reductions": lambda x: (
        x * ops.reduce_l2(x, [1], True) + ops.reduce_max(x, [2], True) * ops.reduce_sum(x, [3], True)
    ),
    "movement": lambda x: ops.concat([ops.transpose(x, [0, 3, 2, 1]), ops.gather(x, [7, 0], 1)], 1),
    "slice": lambda x: ops.slice(x, [1, 2], [7, -3], [2, 1], [1, 2]),
    "splits": lambda x: ops.concat(
        [*ops.split(x, 1, 2).outputs()[::-1], ops.variadic_split(x, 1, [3, -1]).output(1)], 1
    ),
    "broadcast": lambda x: ops.broadcast(ops.reduce_max(x, [1], True), ops.shape_of(x)) - x,
    "axes from the rank": lambda x: ops.reduce_mean(
        x, ops.range(2, ops.squeeze(ops.shape_of(ops.shape_of(x)), [0]), 1, "i64")
    ),
    "dense": lambda x: ops.unsqueeze(ops.matmul(pooled(x), weights(8, 5), False, False) + weights(5), [2, 3]),
    "dense on a map": lambda x: ops.squeeze(ops.unsqueeze(ops.matmul(x, weights(5, 8), False, True), [1]), [1]),
}


def ir_file(path, body=ops.relu, *, fp16=False, batch=1):
    x = ops.parameter([batch, 3, *tiny.SIZE], np.float32, name="images")
    features = ops.convolution(x, weights(8, 3, 3, 3), [2, 2], [1, 1], [1, 1], [1, 1]) + weights(1, 8, 1, 1)
    model = ov.Model([ops.reshape(body(features), [0, -1], True)], [x])
    ov.save_model(model, str(path), compress_to_fp16=fp16)
    return path


def assert_same_as_openvino(path, backend="onnxruntime", **options):
    crops = tiny.crops(3)
    ours, theirs = (reidrt.ReIDModel(path, backend=name, **OPTIONS, **options) for name in (backend, "openvino"))
    assert relative_errors(ours(crops, normalize=False), theirs(crops, normalize=False)).max() < 1e-4
    assert (ours.info.backend, ours.info.stored_precision) == (backend, theirs.info.stored_precision)


@pytest.mark.parametrize("name", BODIES)
def test_each_operator_gives_what_openvino_gives(tmp_path, name):
    assert_same_as_openvino(ir_file(tmp_path / "a.xml", BODIES[name]))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: ops.max_pool(x, [3, 3], [1, 1], [1, 1], [1, 1], [2, 2], "ceil").output(0),
        lambda x: ops.avg_pool(x, [3, 3], [1, 1], [1, 1], [2, 2], True, "ceil"),
    ],
)
def test_a_pooling_whose_last_window_is_all_padding_is_refused(tmp_path, body):
    with pytest.raises(reidrt.ModelError, match="window that is all padding"):
        reidrt.ReIDModel(ir_file(tmp_path / "a.xml", body), backend="onnxruntime", **OPTIONS)


def test_those_tests_use_every_operator(tmp_path):
    text = "".join(ir_file(tmp_path / "a.xml", body, fp16=True).read_text() for body in BODIES.values())
    assert set(re.findall(r'<layer .*type="(\w+)"', text)) == set(OPERATORS)


@pytest.mark.parametrize("backend", ["native", "onnxruntime", "opencv", "tflite"])
@pytest.mark.parametrize(("fp16", "batch"), [(False, -1), (True, 1)])
def test_every_back_end_runs_one(tmp_path, backend, fp16, batch):
    def body(x):
        summed = ops.group_convolution(grouped_norm(x), weights(8, 1, 1, 16, 8), [1, 1], [0, 0], [0, 0], [1, 1])
        return ops.prelu(summed, weights(1))

    assert_same_as_openvino(ir_file(tmp_path / "a.xml", body, fp16=fp16, batch=batch), backend)


@pytest.mark.slow
def test_its_suffix_still_picks_openvino_and_no_other_back_end_imports_that(tmp_path):
    path = ir_file(tmp_path / "a.xml", pooled)
    assert reidrt.ReIDModel(path, **OPTIONS).info.backend == "openvino"
    code = """import sys; sys.modules["openvino"] = None
import reidrt
print(reidrt.ReIDModel(sys.argv[1], backend="native", preprocess="unit").info.backend)
print(reidrt.export(sys.argv[1], sys.argv[1] + ".onnx", preprocess="unit").parity.ok)
reidrt.ReIDModel(sys.argv[1])"""
    done = python("-c", code, path)
    assert done.stdout.split() == ["native", "True"] and "Or pass backend='native'" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["osnet_ain_x0_25", "resnet18"])
def test_our_own_export_comes_back_with_its_metadata(tmp_path, architecture):
    source = checkpoint_file(tmp_path / "a.pt", architecture)
    reidrt.export(source, tmp_path / "a.xml", input_size=(64, 32), architecture=architecture)
    assert reidrt.export(tmp_path / "a.xml", tmp_path / "b.tflite").parity.ok
    info = reidrt.ReIDModel(tmp_path / "a.xml", backend="onnxruntime").info
    assert (info.architecture, info.preprocess_source) == (architecture, "metadata")


def test_an_export_is_checked_against_openvino_itself(tmp_path, monkeypatch, cache):
    monkeypatch.setitem(OPERATORS, "ReLU", OPERATORS["Tanh"])
    with pytest.raises(reidrt.ParityError, match="does not match"):
        reidrt.export(ir_file(tmp_path / "a.xml"), tmp_path / "a.onnx", **OPTIONS)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('type="ReLU"', 'type="Mystery"', r"\(Mystery\) of .* without OpenVINO: there is no translation"),
        ('"ReLU" version="opset1"', '"ReLU" version="opset99"', "it is from opset99"),
        ('strides="2, 2"', 'strides="2, 2" novel="1"', "the attribute novel"),
        ('strides="2, 2"', 'strides="1, 1"', "shape"),
        ('pads_begin="1, 1"', 'pads_begin="1000000, 1"', "its pads_begin is"),
        ('from-layer="0"', 'from-layer="4"', "cycle"),
    ],
)
def test_what_it_cannot_translate_is_named(tmp_path, old, new, complaint):
    path = ir_file(tmp_path / "a.xml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(reidrt.ModelError, match=complaint):
        reidrt.ReIDModel(path, backend="onnxruntime", **OPTIONS)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('offset="0"', 'offset="-8"', "negative offset"),
        ('offset="0"', f'offset="{2**62}"', "truncated or belongs to another model"),
        ('shape="8, 3, 3, 3"', 'shape="8, 3, 3000000, 3000000"', "too large"),
        ("<dim>32</dim>", f"<dim>{2**40}</dim>", "too large"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><net ', "entities"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a SYSTEM "a.bin">]><net ', "entities"),
    ],
)
def test_a_file_that_reaches_outside_or_asks_for_too_much_is_refused(tmp_path, backend, old, new, complaint):
    path = ir_file(tmp_path / "a.xml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(reidrt.ModelError, match=complaint):
        reidrt.ReIDModel(path, backend=backend, **OPTIONS)
