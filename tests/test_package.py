"""The public surface, and being a good guest in someone else's process."""

import importlib.metadata
import inspect
import re

import pytest

import reidrt
from tests.support import torch_files
from tests.support.processes import ROOT, output_of, python

HEAVY = (
    "torch onnx onnxruntime openvino ai_edge_litert typer rich matplotlib huggingface_hub filelock ray pyarrow boxmot"
)
LOADED = f"print(*(name for name in {HEAVY.split()} if name in sys.modules))"


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def test_signatures():
    box_options = "*, box_format='xyxy', color='bgr', normalize=True, on_invalid='warn', return_valid=False, masks=None"
    model = reidrt.ReIDModel
    assert parameters(model) == (
        "(weights, *, device='auto', backend=None, precision=None, preprocess=None, input_size=None, "
        "architecture=None, output=None, max_batch=None, threads=None, cuda_graphs=False, allow_host_code=False, "
        "flatten=False)"
    )
    assert parameters(model.embed) == "(crops, *, color='bgr', normalize=True)"
    assert parameters(model.embed_boxes) == f"(frame, boxes, {box_options})"
    assert parameters(model.embed_frames) == f"(frames, boxes_per_frame, {box_options})"
    assert parameters(model.get_features) == "(xyxy, frame)"
    assert parameters(reidrt.distances) == "(a, b, *, metric='cosine', valid_a=None, valid_b=None)"
    assert (
        parameters(reidrt.Preprocess)
        == "(*, color='rgb', mean=(0, 0, 0), std=(1, 1, 1), resize='linear', letterbox=False)"
    )


def test_export_and_verify_signatures():
    assert parameters(reidrt.export) == (
        "(source, target, *, precision='fp32', batch='dynamic', calibration=None, output=None, preprocess=None, "
        "input_size=None, architecture=None, overwrite=False, check=True, device='auto', max_batch=None, "
        "accepts=None, flatten=False)"
    )
    assert parameters(reidrt.verify) == "(model, *, against=None, images=None, **options)"


def test_retrieval_signatures():
    gallery = reidrt.Gallery
    assert parameters(gallery) == "(model, *, max_size=None, max_age=None)"
    assert parameters(gallery.add) == "(labels, embeddings, *, valid=None, camera=None, time=None)"
    assert parameters(gallery.search) == "(embeddings, *, k=5, valid=None, camera=None, since=None, until=None)"
    assert (
        parameters(gallery.identify)
        == "(embeddings, *, threshold, valid=None, camera=None, time=None, views=1, exclude=None)"
    )
    assert parameters(gallery.load) == "(path, model=None, *, check=True)"
    assert [parameters(call) for call in (gallery.remove, gallery.expire, gallery.save)] == [
        "(labels)",
        "(before)",
        "(path)",
    ]
    assert parameters(reidrt.evaluate) == "(model, dataset, *, metric='cosine', normalize=True, progress=None)"


def test_tracking_signatures():
    assert (
        parameters(reidrt.calibrate)
        == "(model, source, *, boxes=None, false_match_rate=0.01, progress=None, find_preprocess=False, "
        "box_format=None, first_frame=None, count_frames=False)"
    )
    assert (
        parameters(reidrt.StreamEmbedder) == "(model, *, interval=4, box_format='xyxy', color='bgr', on_invalid='warn')"
    )
    assert parameters(reidrt.StreamEmbedder.get_features) == "(xyxy, frame)"
    assert parameters(reidrt.FeatureExtractor) == (
        "(model_name='', model_path='', image_size=None, pixel_mean=None, pixel_std=None, pixel_norm=True, "
        "device='auto', verbose=True)"
    )


def test_public_names():
    assert reidrt.__all__ == [
        *("BackendUnavailableError", "CalibrationReport", "EvaluationReport", "ExportReport", "FeatureExtractor"),
        *(
            "Gallery",
            "InputError",
            "LinkResult",
            "Linker",
            "Matches",
            "ModelError",
            "ModelInfo",
            "ParityError",
            "Preprocess",
            "ReIDError",
        ),
        *("ReIDModel", "ReIDWarning", "StreamEmbedder", "VerifyReport", "__version__", "calibrate", "distances"),
        *("evaluate", "export", "link", "verify"),
    ]


def test_error_family():
    for error in (reidrt.ModelError, reidrt.InputError, reidrt.BackendUnavailableError, reidrt.ParityError):
        assert issubclass(error, reidrt.ReIDError)
    assert issubclass(reidrt.InputError, ValueError)


def test_importing_loads_no_runtime():
    assert output_of(f"import sys, reidrt; {LOADED}") == ""


@pytest.mark.parametrize(("given", "used"), [(None, "1 1"), ("0", "0 0")])
def test_telemetry_is_off_unless_the_user_has_chosen(given, used):
    code = "import os, reidrt; print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    assert output_of(code, ORT_DISABLE_TELEMETRY=given, OPENVINO_TELEMETRY_OPTOUT=given) == used


def test_a_local_model_is_silent_offline_and_light_when_warm(tmp_path, cache):
    code = f"""if True:
        import os, sys, warnings, cv2, reidrt
        warnings.simplefilter("ignore", reidrt.ReIDWarning)  # The weights are untrained.
        sys.addaudithook(lambda event, _: event in ("socket.connect", "subprocess.Popen") and os._exit(3))
        before = dict(os.environ), cv2.getNumThreads()
        reidrt.ReIDModel(sys.argv[1]).warmup()
        assert before == (dict(os.environ), cv2.getNumThreads())
        {LOADED}"""
    path = torch_files.checkpoint_file(tmp_path / "a.pt")
    cold, warm = (python("-c", code, path) for _ in range(2))
    assert (cold.returncode, cold.stderr, cold.stdout) == (0, "", "onnx onnxruntime filelock\n")
    assert (warm.returncode, warm.stderr, warm.stdout) == (0, "", "\n")


def test_the_jetson_list_has_every_dependency_but_opencv():
    def names(requirements):
        return {re.match(r"[\w-]+", line)[0].replace("_", "-") for line in requirements}

    required = names(line for line in importlib.metadata.requires("reidrt") if "extra ==" not in line)
    lines = (ROOT / "requirements-jetson.txt").read_text().splitlines()
    assert required - names(line for line in lines if not line.startswith("#")) == {"opencv-python"}
