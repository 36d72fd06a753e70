"""Which libraries an install gets, and finding the processor's features."""

import platform
import runpy
import sysconfig
from pathlib import Path

import pytest

from reidrt import BackendUnavailableError
from reidrt.backends.native import build, catalog
from reidrt.backends.native.library import has_amx, load_library, usable_instruction_sets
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
        needs = {"avx512vnni": "avx512_vnni", "avx512": "avx512f", "avxvnni": "avx_vnni", "avx2": "avx2"}
        built = [known.name for known in build.X86 if build.library_path(known).exists()]
        assert names == [name for name in built if needs[name] in flags]
        assert has_amx() == ("amx_bf16" in flags)


def test_a_build_without_kernels_leaves_no_earlier_library(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "LIBRARIES", tmp_path)
    monkeypatch.setattr(build, "FAILURE", tmp_path / "failure.txt")
    monkeypatch.setenv("REIDRT_NO_KERNELS", "1")
    build.library_path(build.instruction_sets()[0]).touch()
    with pytest.raises(build.BuildError):
        build.build()
    assert [path.name for path in tmp_path.iterdir()] == ["failure.txt"]


def test_a_compiler_that_knows_no_vnni_still_gives_the_other_libraries(tmp_path, monkeypatch):
    def compile_library(compiler, instruction_set, target):
        if "vnni" in instruction_set.name:
            raise build.BuildError("unrecognized option")
        target.touch()

    monkeypatch.setattr(build, "LIBRARIES", tmp_path)
    monkeypatch.setattr(build, "FAILURE", tmp_path / "failure.txt")
    monkeypatch.setattr(build, "compile_library", compile_library)
    build.build()
    expected = {build.library_path(known) for known in build.instruction_sets() if "vnni" not in known.name}
    assert set(tmp_path.iterdir()) == expected


def test_a_library_that_differs_from_the_catalog_is_refused(monkeypatch):
    monkeypatch.setattr(catalog, "KERNELS", catalog.KERNELS[::-1])
    with pytest.raises(BackendUnavailableError, match="differ from what its Python declares"):
        load_library.__wrapped__(usable_instruction_sets()[0])


@pytest.mark.parametrize(("reported", "tag"), [("11.1", "11_0"), ("14.6", "14_0")])
def test_a_macos_wheel_has_a_tag_that_installers_take(monkeypatch, reported, tag):
    script = runpy.run_path(str(ROOT / "hatch_build.py"))
    script["kernels"]["build"] = lambda: None
    monkeypatch.setattr(sysconfig, "get_platform", lambda: f"macosx-{reported}-arm64")
    for name in ("MACOSX_DEPLOYMENT_TARGET", "ARCHFLAGS"):
        monkeypatch.delenv(name, raising=False)
    script["KernelsHook"].initialize(None, "standard", build_data := {})
    assert build_data["tag"] == f"py3-none-macosx_{tag}_arm64"
