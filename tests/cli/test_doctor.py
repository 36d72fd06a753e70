"""`reidrt doctor` on a broken installation, and what all commands share."""

import re

import av
import pytest

from tests.support.command import reidrt_command
from tests.support.processes import python


@pytest.mark.slow
def test_it_survives_a_runtime_that_crashes_and_names_conflicts(tmp_path, monkeypatch, capsys):
    (tmp_path / "openvino.py").write_text("import os; os._exit(134)")
    (tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.0.dist-info/METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = reidrt_command(capsys, "doctor", "--json").json()
    assert "crashed as it loaded" in found["backends"]["openvino"]["reason"] and found["backends"]["tflite"]["usable"]
    assert any("pip uninstall onnxruntime onnxruntime-gpu" in conflict for conflict in found["conflicts"])


def test_help_cuts_no_description_short(capsys):
    listed = reidrt_command(capsys, "--help").out.partition("Commands:")[2]
    assert "Market-1501" in listed and not re.search(r"\.\.\.$", listed, re.MULTILINE)


@pytest.mark.slow
def test_a_name_outside_the_code_page_is_spelled_out(tiny_onnx, tmp_path):
    path = tmp_path / "\u6a21\u578b.onnx"
    path.write_bytes(tiny_onnx.read_bytes())
    done = python("-m", "reidrt", "inspect", path, PYTHONIOENCODING="cp1252")
    assert done.returncode == 0 and r"\u6a21\u578b.onnx" in done.stdout


def test_devices_and_instruction_sets_come_with_their_reasons(monkeypatch, capsys):
    monkeypatch.setenv("REIDRT_MAX_ISA", "none")
    monkeypatch.setattr("reidrt.cli.doctor.call_in_child", lambda function, *arguments: function(*arguments))
    found = reidrt_command(capsys, "doctor", "--json").json()
    assert not any(state["usable"] for state in found["instruction_sets"].values())
    assert any("REIDRT_MAX_ISA" in state["reason"] for state in found["instruction_sets"].values())
    devices = found["backends"]["onnxruntime"]["devices"]
    assert devices["cpu"]["usable"] and "'gpu' extra" in devices["cuda"]["reason"]
    assert {"cpu", "intel-gpu", "npu"} == set(found["backends"]["openvino"]["devices"])


def test_each_gpu_is_listed(stand_ins, monkeypatch, capsys):
    monkeypatch.setattr("reidrt.cli.doctor.call_in_child", lambda function, *arguments: function(*arguments))
    out = reidrt_command(capsys, "doctor").out
    assert "cuda:1: usable, Stand-in B (compute capability 8.7)" in out and "cuda:0, cuda:1" in out.splitlines()[-1]


def test_it_notices_a_pyav_that_cannot_open_videos(monkeypatch, capsys):
    monkeypatch.setattr("reidrt.cli.doctor.call_in_child", lambda function, *arguments: function(*arguments))
    assert reidrt_command(capsys, "doctor", "--json").json()["video"]["usable"]
    real = av.open
    monkeypatch.setattr(av, "open", lambda file, mode: real(file, mode))  # It has lost its other arguments.
    out = reidrt_command(capsys, "doctor").out
    assert "unexpected keyword" in out and "Videos cannot be read" in out.splitlines()[-1]
