from ai_edge_litert.interpreter import Interpreter

import reidrt
from reidrt.backends.tflite.reader import read_operators
from tests.support import tiny


def test_operators_are_those_that_the_interpreter_runs(tmp_path):
    content = tiny.tflite_file(tmp_path / "a.tflite", normalises=True, quantised=("uint8", 1.0, 0)).read_bytes()
    listed = Interpreter(model_content=content)._get_ops_details()
    assert read_operators(content) == [(op["op_name"], list(op["inputs"]), list(op["outputs"])) for op in listed]


def test_loading_needs_no_private_call(tmp_path, monkeypatch):
    monkeypatch.delattr(Interpreter, "_get_ops_details")
    model = reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", normalises=True))
    tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))
