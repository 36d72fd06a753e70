"""A scaling that was folded into a trained network's first layer is measured."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import reidrt
from reidrt.images import PRESETS
from reidrt.loading.reid import preprocessing, scaling
from tests.support import tiny
from tests.support.command import reidrt_command


def folded(source, preset, path):
    """Make the graph take this preset's values. Only its padding then differs."""
    model, wanted = onnx.load(source), PRESETS[preset]
    first = next(node for node in model.graph.node if node.op_type == "Conv")
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    weights, bias = (numpy_helper.to_array(tensors[name]) for name in first.input[1:])
    weights = weights / tiny.channels(tiny.STD)
    bias = bias + (weights * tiny.channels(wanted.mean - tiny.MEAN)).sum(axis=(1, 2, 3))
    for name, values in zip(first.input[1:], (weights * tiny.channels(wanted.std), bias), strict=True):
        tensors[name].CopyFrom(numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("preset", ["unit", "signed", "fastreid"])
@pytest.mark.parametrize(
    ("name", "weights"),
    [("osnet_msmt17_dynamic", "msmt17"), pytest.param("osnet_market_batch1", "market1501", marks=pytest.mark.slow)],
)
def test_it_is_found(data, reference, tmp_path, name, weights, preset):
    with reidrt.ReIDModel(folded(data / f"models/{name}.onnx", preset, tmp_path / "a.onnx")) as model:
        rows = model.embed_boxes(reference["frame"], reference["boxes"])
    assert model.info.preprocess.scales_like(PRESETS[preset]) and tiny.worst_cosine(rows, reference[weights]) > 0.9
    assert model.info.preprocess_source == "measured" and "drawn figures" in model.info.preprocess_reason


@pytest.mark.slow
def test_the_verdict_is_cached_and_holds_for_inspect_and_export(data, tmp_path, capsys, monkeypatch):
    path = folded(data / "models/osnet_msmt17_dynamic.onnx", "unit", tmp_path / "a.onnx")
    assert reidrt_command(capsys, "inspect", path, "--json").json()["preprocess_source"] == "measured"
    monkeypatch.setattr(preprocessing, "judge_scaling", lambda *_: pytest.fail("It was measured again."))
    assert reidrt.export(path, tmp_path / "b.onnx").preprocess == PRESETS["unit"]


def test_a_tie_is_refused(data, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(scaling, "_MIN_LEAD", 2)
    path = folded(data / "models/osnet_msmt17_dynamic.onnx", "signed", tmp_path / "a.onnx")
    with pytest.raises(reidrt.ModelError, match="may be 'signed' .* or 'unit' .*--preprocess"):
        reidrt.ReIDModel(path)
    assert reidrt.ReIDModel(path, preprocess="signed").info.preprocess_source == "argument"


@pytest.mark.filterwarnings("ignore:The preprocessing of .* is unknown", "ignore:.*sees everyone alike")
@pytest.mark.parametrize("name", ["osnet_market_batch1.onnx", "twin.tflite", "untrained/osnet_x0_25.onnx"])
def test_a_scaling_that_does_as_well_as_any_stays(data, name):
    info = reidrt.ReIDModel(data / "models" / name).info
    assert (info.preprocess, info.preprocess_source) == (PRESETS["torchreid"], "default")
