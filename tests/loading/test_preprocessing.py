"""Which preprocessing a file gets. The tiny network is right only under the preprocessing that undoes its head."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import reidrt
from reidrt import Preprocess
from reidrt.backends.tflite.writer import lower
from reidrt.images.preprocess import PRESETS
from reidrt.onnx_graphs import load_onnx
from tests.support import graphs, tiny
from tests.support.command import reidrt_command
from tests.support.tiny import MEAN, STD, channels

pytestmark = pytest.mark.filterwarnings("error::reidrt.ReIDWarning")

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
    "signed": ([("Add", F(1)), ("Mul", F(127.5)), *NORMALISE], PRESETS["signed"]),
    "a 1x1 convolution": ([("Conv", np.diag(1 / STD)[:, ::-1, None, None].copy(), -MEAN / STD)], BGR),
    "clipped": ([("Clip", F(0), F(1)), *NORMALISE_UNIT], UNIT),
    "through bytes": ([("Cast", {"to": 2}), ("Cast", {"to": 1}), *NORMALISE], RGB),
    "slice": ([SLICE, *NORMALISE], BGR),
}


def assert_right(model, preprocessing, source="file"):
    assert (model.info.preprocess, model.info.preprocess_source) == (preprocessing, source)
    tiny.assert_rows(model.embed(tiny.crops(4)), tiny.expected(tiny.crops(4)))


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_scaling_at_the_head_is_found(tmp_path, backend, name):
    head, preprocessing = HEADS[name]
    assert_right(reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, head=head)), preprocessing)


def test_scaling_in_tflite(tmp_path):
    assert_right(reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", normalises=True)), RGB)


def assert_assumed(path, why):
    with pytest.warns(reidrt.ReIDWarning, match=f"unknown: .*{why}.*assumed.*--find-preprocess") as caught:
        model = reidrt.ReIDModel(path)
    assert sum("unknown" in str(found.message) for found in caught) == 1
    assert model.info.preprocess_assumed and str(model.info.preprocess) == "torchreid"
    return model


def test_no_evidence_means_torchreid_and_a_warning(tiny_onnx):
    assert_right(assert_assumed(tiny_onnx, "nothing in the file"), PRESETS["torchreid"], "default")
    assert not reidrt.ReIDModel(tiny_onnx, preprocess="torchreid").info.preprocess_assumed


def test_a_batch_norm_on_normalised_input_is_no_evidence(tmp_path):
    head = [("BatchNormalization", np.full(3, 0.01, F), np.full(3, -1, F), np.full(3, -0.3, F), np.full(3, 0.8, F))]
    assert_assumed(tiny.onnx_file(tmp_path / "a.onnx", head=head), "changes its input in a way")


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_mirror_is_no_channel_swap(tmp_path, backend):
    head = [("Slice", *(np.array([value]) for value in (-1, -99, 3, -1)))]
    assert_assumed(tiny.for_backend(backend, tmp_path, head=head), "nothing in the file")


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


@pytest.mark.parametrize(("scale", "preprocessing"), [(1.0, RGB), (1 / 255, UNIT), (1 / 128, PRESETS["signed"])])
def test_the_quantised_range_is_evidence(tmp_path, scale, preprocessing):
    model = reidrt.ReIDModel(
        tiny.tflite_file(tmp_path / "a.tflite", quantised=("uint8", scale, 128 * (min(preprocessing.mean) > 0)))
    )
    assert model.info.preprocess == preprocessing


def test_a_preprocessing_that_the_quantiser_would_clip_warns(tmp_path):
    with pytest.warns(reidrt.ReIDWarning, match=r"quantised for -1..0.992.*'torchreid'"):
        reidrt.ReIDModel(
            tiny.tflite_file(tmp_path / "a.tflite", quantised=("int8", 1 / 128, 0)), preprocess="torchreid"
        )


@pytest.mark.parametrize(
    ("record", "preprocessing"),
    [
        ({"model_name": "person-reidentification-retail-0277"}, BGR),
        ({"mean_values": "in[123.675,116.28,103.53]", "reverse_input_channels": "True"}, BGR),
        ({"mean_values": "()", "scale": "255.0", "reverse_input_channels": "False"}, RGB),
    ],
)
def test_the_conversion_record_is_evidence(tmp_path, record, preprocessing):
    info = reidrt.ReIDModel(tiny.ir_file(tmp_path / "a.xml", record=record)).info
    assert info.preprocess == preprocessing and "conversion record" in info.preprocess_reason


def random_spelling(seed):
    """Steps that normalise one of three inputs as torchreid does, in either colour order, and what it takes."""
    random = np.random.default_rng(seed)
    preprocessing = [RGB, UNIT, PRESETS["signed"]][seed % 3]
    gains, offsets = np.array(preprocessing.std) / STD, (np.array(preprocessing.mean) - MEAN) / STD
    idle = [
        [("Identity",)],
        [("Neg",), ("Neg",)],
        [("Cast", {"to": 11}), ("Cast", {"to": 1})],
        [("Transpose", {"perm": [0, 2, 3, 1]}), ("Transpose", {"perm": [0, 3, 1, 2]})],
        [("Resize", F([]), np.ones(4, F), {"mode": "linear"})],
        [("Reshape", np.array([0, 3, -1])), ("Reshape", np.array([0, 3, *tiny.SIZE]))],
        [("Clip", F(-1e5), F(1e5))],
        [("Max", F(-1e5))],
        [GATHER, SLICE],
    ]
    steps = [SLICE] if (swaps := random.random() < 0.5) else []
    for last in (False, False, True):
        gain, offset = (gains, offsets) if last else (random.uniform(0.5, 2, 3), random.uniform(-3, 3, 3))
        gains, offsets = gains / gain, offsets - gains / gain * offset
        steps += [
            [("Mul", channels(gain), "x"), ("Add", channels(offset))],
            [("Sub", channels(-offset / gain)), ("Div", channels(1 / gain))],
            [("Sub", channels(-offset / gain), "x"), ("Mul", channels(-gain))],
            [("Conv", F(gain).reshape(3, 1, 1, 1), F(offset), {"group": 3})],
            [("BatchNormalization", F(gain), F(offset), np.zeros(3, F), np.ones(3, F))],
        ][random.integers(5)]
        steps += idle[random.integers(len(idle))]
    return steps, replace(preprocessing, color="bgr" if swaps else "rgb")


@pytest.mark.parametrize("seed", range(45))
@pytest.mark.slow
def test_any_spelling_of_a_normalisation_is_found(tmp_path, seed):
    head, preprocessing = random_spelling(seed)
    path = tiny.for_backend("openvino" if seed >= 36 else "onnxruntime", tmp_path, head=head)
    assert_right(reidrt.ReIDModel(path), preprocessing)


@pytest.mark.parametrize("seed", range(9))
def test_any_spelling_is_found_in_tflite(tmp_path, seed):
    head, preprocessing = random_spelling(seed)
    head = [step for step in head if step[0] != "Resize"]
    content = lower(
        load_onnx(tiny.onnx_file(tmp_path / "a.onnx", head=head, batch=1)),
        graphs.images(1),
        "a",
        half=False,
        metadata={},
    )
    (tmp_path / "a.tflite").write_bytes(content)
    assert_right(reidrt.ReIDModel(tmp_path / "a.tflite"), preprocessing)


def test_a_swap_inside_a_loop_and_a_function(tmp_path):
    model = onnx.load(tiny.onnx_file(tmp_path / "a.onnx", dtype="uint8", head=[("Identity",), *NORMALISE]))
    source, result = model.graph.node[1].input[0], model.graph.node[1].output[0]
    text = f"""<opset_import: ["" : 13], domain: "my"> swap ({source}) => ({result}) {{
        count = Constant<value = int64 {{1}}>()
        {result} = Loop(count, , {source}) <body = step (int64 i, bool go, float[n,3,h,w] x)
                                            => (bool on, float[n,3,h,w] y) {{
            on = Identity(go)
            order = Constant<value = int64[3] {{2, 1, 0}}>()
            y = Gather<axis = 1>(x, order) }}> }}"""
    model.functions.append(onnx.parser.parse_function(text))
    model.graph.node[1].op_type, model.graph.node[1].domain, model.ir_version = "swap", "my", 8
    model.opset_import.add(domain="my", version=1)
    onnx.save(model, tmp_path / "a.onnx")
    assert_right(reidrt.ReIDModel(tmp_path / "a.onnx"), BGR)


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
@pytest.mark.parametrize("head", [[("Tanh",)], [("Mul", F(4))], [("Conv", np.full((3, 3, 1, 1), 0.3, F))]])
def test_a_front_that_cannot_be_explained_warns(tmp_path, head):
    assert_assumed(tiny.onnx_file(tmp_path / "a.onnx", head=head), "changes its input in a way")


def test_an_assumed_preprocessing_stays_assumed(tiny_onnx, tmp_path, capsys):
    with pytest.warns(reidrt.ReIDWarning, match="is unknown") as caught:
        assert reidrt.export(tiny_onnx, tmp_path / "a.tflite").preprocess_assumed
    assert len(caught) == 1
    assert_assumed(tmp_path / "a.tflite", "")
    for command in ("inspect", "verify"):
        assert "assumed" in reidrt_command(capsys, command, tmp_path / "a.tflite").out
        assert reidrt_command(capsys, command, tmp_path / "a.tflite", "--json").json()["preprocess_assumed"]
    reidrt.export(tiny_onnx, tmp_path / "b.onnx", preprocess="torchreid")
    assert not reidrt.ReIDModel(tmp_path / "b.onnx").info.preprocess_assumed


def with_notes(path, **notes):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, notes)
    onnx.save(model, path)
    return path


def test_an_older_export_that_its_graph_contradicts(tmp_path):
    record = (Path(__file__).parents[1] / "fixtures/metadata-v1.json").read_text()
    record = json.dumps(json.loads(record) | {"preprocess": asdict(PRESETS["torchreid"])})
    with pytest.warns(reidrt.ReIDWarning, match="stores the preprocessing 'torchreid', but the graph scales 0..1"):
        reidrt.ReIDModel(with_notes(tiny.onnx_file(tmp_path / "a.onnx", head=NORMALISE_UNIT), reidrt=record))


def test_other_programs_notes(tmp_path):
    path = with_notes(tiny.onnx_file(tmp_path / "a.onnx", size=("h", "w")), author="Ultralytics", imgsz="[32, 16]")
    info = reidrt.ReIDModel(path).info
    assert (info.preprocess, info.input_shape) == (UNIT, tiny.SIZE)
    path = tiny.onnx_file(tmp_path / "b.onnx", size=("h", "w"))
    (tmp_path / "b.onnx.metadata.json").write_text('{"preprocess": "resize_pad", "img_size": [32, 16]}')
    info = reidrt.ReIDModel(path).info
    assert (info.preprocess, info.input_shape) == (replace(PRESETS["torchreid"], letterbox=True), tiny.SIZE)
    (tmp_path / "b.onnx.metadata.json").write_text("{")
    with pytest.raises(reidrt.ModelError, match="Cannot read .*b.onnx.metadata.json"):
        reidrt.ReIDModel(path)


@pytest.mark.parametrize(
    ("flags", "preprocessing"),
    [
        ("--letterbox", replace(UNIT, letterbox=True)),
        ("--color bgr", replace(UNIT, color="bgr")),
        ("--mean 1,2,3", Preprocess(mean=(1, 2, 3))),
        ("--std 255 --mean 0 --color bgr", replace(UNIT, color="bgr")),
        ("--preprocess tao --color bgr", Preprocess(color="bgr", mean=(103.53, 116.28, 123.675), std=(57.63,) * 3)),
    ],
)
def test_flags_change_the_files_own_preprocessing(tmp_path, capsys, flags, preprocessing):
    path = tiny.onnx_file(tmp_path / "a.onnx", head=NORMALISE_UNIT)
    assert (
        Preprocess(**reidrt_command(capsys, "inspect", path, "--json", *flags.split()).json()["preprocess"])
        == preprocessing
    )


@pytest.mark.parametrize("flags", ["--mean 1,2", "--std x", "--std 0", "--color grey", "--mean 0.5 --std 0.5"])
def test_bad_flags(tiny_onnx, capsys, flags):
    assert reidrt_command(capsys, "inspect", tiny_onnx, *flags.split()).status == 2


@pytest.mark.parametrize("suffix", ["onnx", "xml", "tflite"])
@pytest.mark.parametrize("preset", ["unit", "openvino-zoo", "signed"])
def test_an_export_for_another_host(tiny_onnx, tmp_path, suffix, preset):
    report = reidrt.export(tiny_onnx, tmp_path / f"a.{suffix}", preprocess="torchreid", accepts=preset)
    assert report.preprocess == PRESETS[preset] and report.parity.ok
    assert_right(reidrt.ReIDModel(report.path), PRESETS[preset], "metadata")


def test_relabelling_a_known_preprocessing_warns(tmp_path):
    with pytest.warns(reidrt.ReIDWarning, match="only relabels it as 'openvino-zoo'.*--accepts"):
        reidrt.export(
            tiny.onnx_file(tmp_path / "a.onnx", head=NORMALISE), tmp_path / "b.onnx", preprocess="openvino-zoo"
        )


@pytest.mark.parametrize("change", [{"letterbox": True}, {"resize": "nearest"}])
def test_a_gallery_sees_how_crops_were_resized(tiny_onnx, tmp_path, change):
    reidrt.Gallery(reidrt.ReIDModel(tiny_onnx, preprocess="torchreid")).save(tmp_path / "g.npz")
    with pytest.raises(reidrt.ModelError, match="resized by 'linear'"):
        reidrt.Gallery.load(
            tmp_path / "g.npz", reidrt.ReIDModel(tiny_onnx, preprocess=replace(PRESETS["torchreid"], **change))
        )
