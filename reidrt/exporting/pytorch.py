"""A live torch.nn.Module or a TorchScript file as the source of an export."""

import copy
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from reidrt.arrays import Array, Embeddings
from reidrt.errors import as_model_error
from reidrt.images import Preprocess
from reidrt.libraries import Library
from reidrt.specs import Evidence

_TORCH = Library("PyTorch", "torch", ("torch",))


def is_torch_source(source: object) -> bool:
    if not isinstance(source, (str, os.PathLike)):
        torch = sys.modules.get("torch")  # Whoever holds a module has imported it already.
        return torch is not None and isinstance(source, torch.nn.Module)
    try:
        with zipfile.ZipFile(source) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile):
        return False


class TorchSource:
    """A private copy of the module, on the CPU, in float32 and in eval mode. The caller's stays as it was."""

    def __init__(self, source: Any) -> None:
        self._torch = _TORCH.load()
        is_file = isinstance(source, (str, os.PathLike))
        self.name = str(source) if is_file else f"the {type(source).__name__} module"
        with as_model_error(f"Cannot load {self.name}", "Export it to ONNX with PyTorch, and pass that file."):
            module = self._torch.jit.load(source, map_location="cpu") if is_file else copy.deepcopy(source)
            if isinstance(module, (self._torch.nn.DataParallel, self._torch.nn.parallel.DistributedDataParallel)):
                module = module.module
            self._module = module.cpu().float().eval()
        self.evidence: Evidence | None = None
        self.output_names: list[str] = []
        self.input_size: tuple[int, int] | None = None
        if isinstance(settings := getattr(module, "pretrained_cfg", None), dict):
            self._follow_timm(settings)

    def _follow_timm(self, settings: dict[str, Any]) -> None:
        """Take a timm module's own preprocessing, and its features in place of its class scores."""
        if hasattr(self._module, "reset_classifier"):
            self._module.reset_classifier(0)
            self._module.eval()
        if "mean" in settings and "std" in settings:
            mean, std = ([round(255 * value, 4) for value in settings[key]] for key in ("mean", "std"))
            resize = "pillow-cubic" if settings.get("interpolation") == "bicubic" else "pillow-linear"
            self.evidence = Evidence(Preprocess(mean=mean, std=std, resize=resize), "its pretrained_cfg says so")
        if settings.get("fixed_input_size"):
            built_for = getattr(getattr(self._module, "patch_embed", None), "img_size", None)
            height, width = built_for or settings["input_size"][1:]
            self.input_size = height, width

    def write_onnx(self, path: Path, size: tuple[int, int]) -> None:
        """Have PyTorch export the module with a dynamic batch."""
        # A sample batch of 1 would let the tracer mistake the batch for a constant.
        sample = self._torch.from_numpy(np.random.default_rng(0).random((2, 3, *size), np.float32))
        failing = as_model_error(f"PyTorch cannot export {self.name}", "Check `input_size`, and its operators.")
        with failing, self._torch.no_grad():
            self.output_names = _output_names(self._module(sample[:1]))
            names = {"input_names": ["images"], "output_names": self.output_names}
            try:  # The tracing exporter comes first: it is the only one that takes TorchScript.
                self._trace(sample, path, names)
            except Exception:
                if isinstance(self._module, self._torch.jit.ScriptModule):
                    raise
                shapes = ({0: self._torch.export.Dim("batch")},)
                export = self._torch.onnx.export
                export(self._module, (sample,), path, dynamo=True, dynamic_shapes=shapes, verbose=False, **names)

    def _trace(self, sample: Any, path: Path, names: dict[str, list[str]]) -> None:
        """Export by tracing. Unknown operators are let through and refused here, or PyTorch would print the graph."""
        tools = self._torch.onnx
        settings = {"dynamo": False, "opset_version": 17, "dynamic_axes": {"images": {0: "batch"}}, **names}
        lenient = tools.OperatorExportTypes.ONNX_FALLTHROUGH
        tools.export(self._module, (sample,), path, operator_export_type=lenient, **settings)
        nodes = onnx.load(path, load_external_data=False).graph.node
        if unknown := sorted({f"{node.domain}::{node.op_type}" for node in nodes if node.domain}):
            raise ValueError(f"it has no ONNX form for {', '.join(unknown)}")

    def embeddings(self, images: Array, output_index: int) -> Embeddings:
        """Return what the module itself gives for one image at a time."""
        with self._torch.no_grad():
            results = [self._outputs(self._torch.from_numpy(image[None].copy()))[output_index] for image in images]
        return np.array([result.numpy().ravel() for result in results], np.float32)

    def _outputs(self, images: Any) -> list[Any]:
        return _tensors(self._module(images))


def _output_names(result: Any) -> list[str]:
    """Name the outputs as a dictionary or a named tuple does, and else by their positions."""
    fields = result._asdict() if hasattr(result, "_asdict") else result if isinstance(result, dict) else {}
    names = [str(key) for key, value in fields.items() for _ in _tensors(value)]
    count = len(_tensors(result))
    if len({"images", *names}) == count + 1:
        return names
    return [f"output_{position}" for position in range(count)] if count > 1 else ["features"]


def _tensors(result: Any) -> list[Any]:
    """Return a module's outputs in the order in which the exporters flatten them."""
    if isinstance(result, (dict, list, tuple)):
        parts = result.values() if isinstance(result, dict) else result
        return [tensor for part in parts for tensor in _tensors(part)]
    return [] if result is None else [result]
