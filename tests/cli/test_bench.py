import itertools
import json
import sys

import pytest

from reidrt.backends.openvino.backend import OpenVINO
from reidrt.cli import bench
from reidrt.cli.bench import Timing, crowd_sizes
from tests.support import tiny
from tests.support.processes import python


@pytest.mark.slow
@pytest.mark.parametrize("command", [["reidrt.bench"], ["reidrt", "bench"]])
def test_json_covers_each_model_runtime_and_size(tiny_onnx, tmp_path, command):
    done = python("-m", *command, tiny_onnx, tiny.ir_file(tmp_path / "a.xml"), "--frames", 2, "--json")
    results = json.loads(done.stdout)["results"]
    assert done.returncode == 0 and sum(result["recommended"] for result in results) == 2
    results = [result for result in results if not result["suggestion"]]
    for result in results:
        assert (result["device"], result["precision"], result["parity"]["ok"]) == ("cpu", "fp32", True)
        assert [work["boxes"] for work in result["workloads"]] == ["1", "8", "32", "varying"]
        for work in result["workloads"]:
            assert 0 < work["p50_ms"] <= work["p95_ms"] and 0 < work["preprocess_share"] < 1
    for_onnx = ["onnxruntime", "openvino", "opencv", "tflite"]
    assert [result["backend"] for result in results] == [*for_onnx, "openvino", "onnxruntime", "opencv", "tflite"]


def test_figures_from_known_timings():
    timing = Timing([0.001 * step for step in range(101)], crops=505, preparing=1, running=9)
    wanted = {"p50_ms": 50, "p95_ms": 95, "crops_per_second": 100, "preprocess_share": 0.1}
    assert timing.summary() == pytest.approx(wanted)
    assert sorted(crowd_sizes(32)["varying"]) == list(range(1, 33))


def test_a_missing_runtime_is_skipped_unless_asked_for(run, tiny_onnx, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    result = run("bench", tiny_onnx, "--frames", 1)
    assert result.status == 0 and "Skipping openvino" in result.err and "p95 ms" in result.out
    result = run("bench", tiny_onnx, "--backend", "openvino")
    assert result.status == 2 and "reidrt[openvino]" in result.err


def test_disagreement_exits_1(run, tiny_onnx, monkeypatch):
    real = bench.ReIDModel

    def wrong_on_opencv(source, backend, **options):
        return real(source, backend=backend, **options | {"preprocess": "unit" if backend == "opencv" else None})

    monkeypatch.setattr(bench, "ReIDModel", wrong_on_opencv)
    result = run("bench", tiny_onnx, "--frames", 1)
    assert result.status == 1 and "FAILED" in result.out and "on opencv" in result.err


@pytest.mark.parametrize("right", [True, False])
def test_a_lower_precision_is_tried_and_recommended_only_if_it_passes(run, tiny_onnx, monkeypatch, right):
    real = bench.ReIDModel

    def with_bf16(source, **options):
        lowered = options.pop("precision")
        return real(source, **options | {"preprocess": "unit" if lowered and not right else None})

    monkeypatch.setattr(bench, "ReIDModel", with_bf16)
    monkeypatch.setattr(OpenVINO, "lower_precisions", lambda *_: ["bf16"])
    monkeypatch.setattr(bench, "_typical_ms", lambda result: 1 if result["suggestion"] else 2)
    result = run("bench", tiny_onnx, "--frames", 1, "--json")
    (chosen,) = (found for found in result.json()["results"] if found["recommended"])
    assert (result.status, chosen["suggestion"]) == (0, right)


@pytest.mark.parametrize("has_amx", [True, False])
def test_a_processor_with_amx_is_led_to_bf16(run, tiny_onnx, monkeypatch, has_amx):
    monkeypatch.setattr(bench, "has_amx", lambda: has_amx)
    assert ("OpenVINO in bf16" in run("bench", tiny_onnx, "--frames", 1, "--backend", "onnxruntime").out) == has_amx


def test_a_missing_model_exits_2(run):
    result = run("bench", "absent.onnx", "--json")
    assert (result.status, result.out) == (2, "") and "absent.onnx does not exist" in result.err


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [([1.03], "a tie"), ([0.6, 1.2, 1.2, 2.4], "a tie"), ([1.2], "'onnxruntime'. By the p50 times, it is 1.20 times")],
)
def test_a_lead_within_the_noise_is_a_tie(run, tiny_onnx, monkeypatch, rival, verdict):
    def pretend(contenders, *_):
        for number, seconds in enumerate(itertools.islice(itertools.cycle(rival), 4)):
            for contender, latency in zip(contenders, (1, seconds), strict=True):
                contender.timings["1"].latencies += [latency] * 4
                vars(contender.timings["1"]).update(crops=number + 1, running=1)

    monkeypatch.setattr(bench, "_runtimes", lambda *_: ["onnxruntime", "opencv"])
    monkeypatch.setattr(bench, "_time", pretend)
    assert verdict in run("bench", tiny_onnx).out.strip().splitlines()[-1]
