"""Run by .ci/jetson, in an imitation of JetPack 6 on x86: the manual's install, and the stand-ins for the GPU."""

import importlib.util
import sys

import cv2
import numpy as np
import pytest

import reidrt
from tests.support import tiny
from tests.support.command import reidrt_command
from tests.support.torch_files import checkpoint_file


@pytest.fixture
def tensorrt_version():
    return "8.6.2"


def test_the_systems_packages_are_in_use():
    assert (sys.version_info[:2], cv2.__version__, np.__version__) == ((3, 10), "4.8.1", "1.21.5")
    assert not importlib.util.find_spec("onnxruntime")


@pytest.mark.parametrize("command", [["demo"], ["bench", "--frames", 1]])
def test_commands_run_on_the_cpu(data, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    result = reidrt_command(capsys, *command, data / "checkpoints/osnet_x0_25_msmt17.pt")
    assert result.status == 0 and "native" in result.out


def test_trained_weights_give_the_reference_rows(data, reference):
    with reidrt.ReIDModel(data / "checkpoints/osnet_x0_25_msmt17.pt") as model:
        rows = model.embed_boxes(reference["frame"], reference["boxes"])
    assert tiny.worst_cosine(rows, reference["msmt17"]) >= 0.9999


def test_an_engine_is_exported_and_verified(stand_ins, data, tmp_path):
    source = data / "checkpoints/osnet_x0_25_msmt17.pt"
    assert reidrt.export(source, tmp_path / "a.engine", precision="fp16", max_batch=2).parity.ok
    assert reidrt.verify(tmp_path / "a.engine", against=source).ok


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
def test_a_checkpoint_with_instance_norms_loads_as_an_engine(stand_ins, tmp_path):
    source = checkpoint_file(tmp_path / "a.pt", "osnet_ain_x0_25")
    with reidrt.ReIDModel(source, backend="tensorrt", input_size=(64, 32), max_batch=2) as model:
        assert model.info.device == "cuda:0"
