"""Which preprocessing a file gets. The tiny network is right only under the recipe that undoes its head."""

import numpy as np
import pytest

import reidrt
from reidrt import Preprocess
from tests.support import tiny
from tests.support.tiny import MEAN, STD, channels

F = np.float32
NORMALISE = [("Sub", channels(MEAN)), ("Div", channels(STD))]
NORMALISE_UNIT = [("Sub", channels(MEAN / 255)), ("Div", channels(STD / 255))]
GATHER = ("Gather", np.array([2, 1, 0]), {"axis": 1})
SLICE = ("Slice", *(np.array([value]) for value in (-1, -9, 1, -1)))
RGB, BGR, UNIT = Preprocess(), Preprocess(color="bgr"), Preprocess(std=(255, 255, 255))

HEADS = {
    "mean and std": (NORMALISE, RGB),
    "scale and shift": ([("Mul", channels(1 / STD), "x"), ("Add", channels(-MEAN / STD))], RGB),
    "255 first": ([("Div", F(255)), *NORMALISE_UNIT], RGB),
    "batch norm": ([("BatchNormalization", np.ones(3, F), np.zeros(3, F), MEAN, STD**2)], RGB),
    "unit": (NORMALISE_UNIT, UNIT),
    "gather": ([GATHER, *NORMALISE], BGR),
    "means, then gather": ([("Sub", channels(MEAN[::-1])), GATHER, ("Div", channels(STD))], BGR),
    "swap alone": ([GATHER], Preprocess(color="bgr", mean=(103.53, 116.28, 123.675), std=(57.375, 57.12, 58.395))),
    "slice": ([SLICE, *NORMALISE], BGR),
}


def assert_right(model, recipe, source="file"):
    assert (model.info.preprocess, model.info.preprocess_source) == (recipe, source)
    tiny.assert_rows(model.embed(tiny.crops(4)), tiny.expected(tiny.crops(4)))


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_scaling_at_the_head_is_found(tmp_path, backend, name):
    head, recipe = HEADS[name]
    assert_right(reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, head=head)), recipe)


def test_scaling_in_tflite(tmp_path):
    assert_right(reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", normalises=True)), RGB)


def test_no_evidence_means_torchreid(model):
    assert_right(model, Preprocess(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375)), "default")
    assert str(model.info.preprocess) == "torchreid"


def test_a_batch_norm_on_normalised_input_is_no_evidence(tmp_path):
    head = [("BatchNormalization", np.full(3, 0.01, F), np.full(3, -1, F), np.full(3, -0.3, F), np.full(3, 0.8, F))]
    assert reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", head=head)).info.preprocess_source == "default"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_mirror_is_no_channel_swap(tmp_path, backend):
    head = [("Slice", *(np.array([value]) for value in (-1, -99, 3, -1)))]
    assert reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, head=head)).info.preprocess_source == "default"


def test_the_argument_comes_first(tmp_path):
    model = reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", head=NORMALISE), preprocess="openvino-zoo")
    assert (model.info.preprocess, model.info.preprocess_source) == (BGR, "argument")
    swapped = [crop[:, :, ::-1] for crop in tiny.crops(3)]
    tiny.assert_rows(model.embed(swapped), tiny.expected(tiny.crops(3)))


def test_a_fast_reid_export_gets_its_cubic_filter(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx", head=NORMALISE, name="batched_inputs.1")
    assert str(reidrt.ReIDModel(path).info.preprocess) == "fastreid"


def test_plain_uint8_input(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx", dtype="uint8", layout="nhwc", head=NORMALISE)
    assert_right(reidrt.ReIDModel(path), RGB)
    with pytest.raises(reidrt.InputError, match="plain uint8 pixels, which cannot hold"):
        reidrt.ReIDModel(path, preprocess="torchreid")


@pytest.mark.parametrize(("scale", "recipe"), [(1.0, RGB), (1 / 255, UNIT)])
def test_the_quantised_range_is_evidence(tmp_path, scale, recipe):
    model = reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", quantised=("uint8", scale, 0)))
    assert model.info.preprocess == recipe


def test_a_recipe_that_the_quantiser_would_clip_warns(tmp_path):
    with pytest.warns(reidrt.ReIDWarning, match=r"quantised for -1..0.992.*'torchreid'"):
        reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", quantised=("int8", 1 / 128, 0)))


@pytest.mark.parametrize(
    ("record", "recipe"),
    [
        ({"model_name": "person-reidentification-retail-0277"}, BGR),
        ({"mean_values": "in[123.675,116.28,103.53]", "reverse_input_channels": "True"}, BGR),
        ({"mean_values": "()", "scale": "255.0", "reverse_input_channels": "False"}, RGB),
    ],
)
def test_the_conversion_record_is_evidence(tmp_path, record, recipe):
    info = reidrt.ReIDModel(tiny.ir_file(tmp_path / "a.xml", record=record)).info
    assert info.preprocess == recipe and "conversion record" in info.preprocess_reason
