import ast
import shutil

import pytest

from reidrt.backends.registry import BACKENDS, FORMATS, backend_named, format_named
from tests.support import manual
from tests.support.processes import ROOT, python


def test_each_entry_has_its_own_name():
    assert [backend_named(name).name for name in BACKENDS] == list(BACKENDS)
    assert [format_named(name).name for name in FORMATS] == list(FORMATS)


def test_no_code_outside_the_back_ends_compares_a_runtimes_name():
    found = [
        f"{path}:{node.lineno}"
        for path in (ROOT / "reidrt").rglob("*.py")
        if not path.is_relative_to(ROOT / "reidrt/backends")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, (ast.Compare, ast.Dict, ast.Set))
        and any(isinstance(part, ast.Constant) and part.value in BACKENDS for part in ast.walk(node))
    ]
    assert found == []


@pytest.mark.slow
def test_a_back_end_is_added_as_the_manual_says(tiny_onnx, tmp_path):
    package = shutil.copytree(ROOT / "reidrt", tmp_path / "reidrt")
    page = ROOT / "docs/development.md"
    (module,), (change,) = manual.blocks(page, "python"), manual.blocks(page, "diff")
    (package / "backends/reference.py").write_text(module)
    lines = change.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if line[0] == " ")
    registry = package / "backends/registry.py"
    registry.write_text(registry.read_text().replace(before, "".join(line[1:] for line in lines)))

    def run(*arguments):
        done = python("-m", "reidrt", *arguments, cwd=tmp_path, PYTHONPATH=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "run on     reference" in run("verify", tiny_onnx, "--backend", "reference", "--against", tiny_onnx)
    assert "\nreference " in run("bench", tiny_onnx, "--frames", 1)
