"""Which libraries an install gets, and finding the processor's features."""

import platform
import runpy
import sysconfig
from pathlib import Path

import pytest

from reidrt.backends.native import build
from reidrt.backends.native.library import usable_instruction_sets
from tests.support.processes import ROOT, output_of


def test_the_features_are_those_that_linux_reports_whatever_opencv_is_told():
    code = """import cv2
cv2.setUseOptimized(False)
from reidrt.backends.native.library import usable_instruction_sets
print(*(found.name for found in usable_instruction_sets()))"""
    names = [found.name for found in usable_instruction_sets()]
    assert output_of(code).split() == names
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        flags = Path("/proc/cpuinfo").read_text().split()
        assert names == [name for name, flag in (("avx512", "avx512f"), ("avx2", "avx2")) if flag in flags]


def test_a_build_without_kernels_leaves_no_earlier_library(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "LIBRARIES", tmp_path)
    monkeypatch.setattr(build, "FAILURE", tmp_path / "failure.txt")
    monkeypatch.setenv("REIDRT_NO_KERNELS", "1")
    build.library_path(build.instruction_sets()[0]).touch()
    with pytest.raises(build.BuildError):
        build.build()
    assert [path.name for path in tmp_path.iterdir()] == ["failure.txt"]


@pytest.mark.parametrize(("reported", "tag"), [("11.1", "11_0"), ("14.6", "14_0")])
def test_a_macos_wheel_has_a_tag_that_installers_take(monkeypatch, reported, tag):
    script = runpy.run_path(str(ROOT / "hatch_build.py"))
    script["kernels"]["build"] = lambda: None
    monkeypatch.setattr(sysconfig, "get_platform", lambda: f"macosx-{reported}-arm64")
    for name in ("MACOSX_DEPLOYMENT_TARGET", "ARCHFLAGS"):
        monkeypatch.delenv(name, raising=False)
    script["KernelsHook"].initialize(None, "standard", build_data := {})
    assert build_data["tag"] == f"py3-none-macosx_{tag}_arm64"
