"""The public surface, and being a good guest in someone else's process."""

import importlib.metadata
import re

import pytest

import reidrt
from tests.support import torch_files
from tests.support.processes import ROOT, output_of, python

HEAVY = (
    "torch onnx onnxruntime openvino ai_edge_litert typer rich matplotlib huggingface_hub filelock ray pyarrow boxmot"
)
LOADED = f"print(*(name for name in {HEAVY.split()} if name in sys.modules))"


def test_every_public_name_is_there():
    assert all(getattr(reidrt, name) for name in reidrt.__all__) and not hasattr(reidrt, "absent")


def test_error_family():
    for error in (reidrt.ModelError, reidrt.InputError, reidrt.BackendUnavailableError, reidrt.ParityError):
        assert issubclass(error, reidrt.ReIDError)
    assert issubclass(reidrt.InputError, ValueError)


def test_importing_loads_no_runtime():
    assert output_of(f"import sys, reidrt; {LOADED}") == ""


def test_nor_does_the_command_line_or_the_list_of_back_ends():
    packages = "reidrt.cli.app, reidrt.backends.openvino, reidrt.backends.tflite, reidrt.backends.tensorrt"
    assert output_of(f"import sys, {packages}; {LOADED}") == "typer rich"


@pytest.mark.parametrize(("given", "used"), [(None, "1 1"), ("0", "0 0")])
def test_telemetry_is_off_unless_the_user_has_chosen(given, used):
    code = "import os, reidrt; print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    assert output_of(code, ORT_DISABLE_TELEMETRY=given, OPENVINO_TELEMETRY_OPTOUT=given) == used


@pytest.mark.slow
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
