"""Trained weights and other people's exports, against the authors' own network."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import reidrt
from tests.support.tiny import worst_cosine

pytestmark = pytest.mark.filterwarnings("error::reidrt.ReIDWarning")


def embed(path, reference, **options):
    with reidrt.ReIDModel(path, **options) as model:
        return model.embed_boxes(reference["frame"], reference["boxes"]), model.info


@pytest.fixture(scope="session")
def people(data):
    """Crops of the same twelve people in the clip's first frame and its last."""
    truth = np.loadtxt(data / "mot17-04/gt.txt", delimiter=",")
    seen = truth[(truth[:, 6] == 1) & (truth[:, 8] > 0.8)]
    ids = np.intersect1d(*(seen[seen[:, 0] == number, 1] for number in (1, 8)))[:12]
    assert len(ids) == 12
    return [
        (
            cv2.imread(str(data / f"mot17-04/img1/{number:06}.jpg")),
            [seen[(seen[:, 0] == number) & (seen[:, 1] == person)][0, 2:6] for person in ids],
        )
        for number in (1, 8)
    ]


@pytest.mark.parametrize("backend", ["native", "onnxruntime", "openvino", "opencv"])
@pytest.mark.parametrize("weights", ["msmt17", pytest.param("market1501", marks=pytest.mark.slow)])
def test_checkpoints_match_the_authors_network(data, reference, backend, weights):
    model = reidrt.ReIDModel(data / f"checkpoints/osnet_x0_25_{weights}.pt", backend=backend, precision="fp32")
    assert (model.info.architecture, model.info.backend, model.info.precision) == ("osnet_x0_25", backend, "fp32")

    def check(count):
        order = np.random.default_rng(count).permutation(104)[:count] % 26
        rows = model.embed_boxes(reference["frame"], reference["boxes"][order])
        assert worst_cosine(rows, reference[weights][order]) >= 0.9999

    for count in (0, 1, 2, 3, 14, 26, 104):
        check(count)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, (104, 26, 14, 3, 2, 1, 0, 5, 7, 11)))
    raw = model.embed_boxes(reference["frame"], reference["boxes"], normalize=False)
    assert np.linalg.norm(raw - reference[weights]) <= 1e-4 * np.linalg.norm(reference[weights])


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "opencv"])
@pytest.mark.parametrize(("file", "weights"), [("msmt17_dynamic", "msmt17"), ("market_batch1", "market1501")])
@pytest.mark.slow
def test_exported_onnx(data, reference, backend, file, weights):
    rows, _ = embed(data / f"models/osnet_{file}.onnx", reference, backend=backend)
    assert worst_cosine(rows, reference[weights]) >= 0.9999


@pytest.mark.parametrize("file", ["twin.tflite", "external_data/osnet_x0_25_msmt17.onnx"])
def test_twins(data, reference, file):
    rows, _ = embed(data / "models" / file, reference)
    assert worst_cosine(rows, embed(data / "models/twin.onnx", reference)[0]) >= 0.9999


@pytest.mark.parametrize(
    ("file", "preset", "shape", "dim", "stored"),
    [
        ("omz_0288_fp32", "openvino-zoo", (256, 128), 256, "fp32"),
        ("omz_0287_int8", "openvino-zoo", (256, 128), 256, "int8"),
        ("omz_0031_fp16", "openvino-zoo", (96, 48), 256, "fp16"),
        ("omz_0248_nhwc.onnx", "openvino-zoo", (256, 128), 256, "fp32"),
        ("osnet_x1_0_int8.tflite", "torchreid", (256, 128), 512, "int8"),
    ],
)
def test_preprocessing_is_found_and_people_are_recognised(data, people, file, preset, shape, dim, stored):
    model = reidrt.ReIDModel(data / "models" / file)
    info = model.info
    assert (str(info.preprocess), info.input_shape, info.embedding_dim) == (preset, shape, dim)
    assert (info.stored_precision, info.precision) == (stored, "int8" if stored == "int8" else "fp32")
    first, last = model.embed_frames(*zip(*people, strict=True), box_format="ltwh")
    assert reidrt.distances(first, last).argmin(axis=1).tolist() == list(range(12))


@pytest.mark.filterwarnings("ignore:The preprocessing of")  # Whatever its name says, it is no OSNet.
def test_untrained_weights_warn(data):
    with pytest.warns(reidrt.ReIDWarning, match="sees everyone alike"):
        reidrt.ReIDModel(data / "models/untrained/osnet_x0_25.onnx", preprocess="torchreid")


@pytest.mark.parametrize(
    ("file", "message"),
    [("external_data_lost/osnet.onnx", "osnet.onnx.data, which is missing"), ("omz_0079_ir6", "IR version 6")],
)
def test_files_that_cannot_load(data, file, message):
    with pytest.raises(reidrt.ModelError, match=message):
        reidrt.ReIDModel(data / "models" / file)


def test_a_quantised_row_does_not_depend_on_the_cores_that_it_got(data, reference):
    with reidrt.ReIDModel(data / "models/omz_0287_int8") as model:
        frame, boxes = reference["frame"], reference["boxes"][:8]
        alone = np.concatenate([model.embed_boxes(frame, box) for box in boxes])
        assert np.array_equal(alone, model.embed_boxes(frame, boxes))


def test_a_tflite_input_that_is_quantised_for_minus_one_to_one(data):
    assert str(reidrt.ReIDModel(data / "models/st_osnet_int8.tflite").info.preprocess) == "signed"


@pytest.mark.slow
def test_footage_shows_which_preprocessing_is_right(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Under the wrong preprocessing it hardly tells people apart.
        model = reidrt.ReIDModel(data / "checkpoints/osnet_x0_25_msmt17.pt", preprocess="openvino-zoo")
        report = reidrt.calibrate(model, data / "pets09/vtest.avi", boxes=data / "pets09/det.txt", find_preprocess=True)
    assert str(report.best_scaling) == "torchreid" and len(report.preprocess_scores) == 8
