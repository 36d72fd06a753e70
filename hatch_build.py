"""Compiles the native kernels as part of a wheel or an editable install. Where that fails, the install goes on."""

import os
import runpy
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.macos import process_macos_plat_tag

kernels = runpy.run_path(str(Path(__file__).parent / "reidrt/backends/native/build.py"))


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        """Ask for Zig's compiler where the machine has none."""
        is_wanted = kernels["instruction_sets"]() and not os.environ.get("REIDRT_NO_KERNELS")
        return ["ziglang>=0.13"] if is_wanted and not kernels["system_compiler"]() else []

    def initialize(self, version, build_data):
        """Build in the source tree, so that `python -m reidrt` in a clone finds the libraries too."""
        try:
            kernels["build"]()
        except (kernels["BuildError"], OSError) as error:
            self.app.display_warning(f"reidrt is installed without its native engine: {error}")
        else:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            platform = process_macos_plat_tag(platform, compat=False) if platform.startswith("macosx") else platform
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")  # ctypes loads them in any Python.
