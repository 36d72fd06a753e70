"""One export, step by step: open the source, standardise its graph, write the file, and check it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidrt.arrays import Rows
from reidrt.convert import graphs, writers
from reidrt.convert.int8.plan import make_plan
from reidrt.convert.int8.quantisers import require_quantiser
from reidrt.convert.passes.batch import with_batch
from reidrt.convert.passes.interface import cut
from reidrt.convert.passes.precision import overflow
from reidrt.convert.source import standard_graph
from reidrt.errors import InputError, ModelError, ParityError, as_model_error, warn
from reidrt.exporting.measures import measure_speed, size_note
from reidrt.exporting.pytorch import TorchSource, is_torch_source
from reidrt.exporting.report import ExportReport
from reidrt.exporting.target import Target
from reidrt.images.crops import Crop
from reidrt.images.encoder import encode
from reidrt.images.figures import figures
from reidrt.loading.opening import Opened, open_file
from reidrt.loading.options import Options
from reidrt.loading.sources import ModelFile, described, locate, resolve
from reidrt.runtime.formats.metadata import Metadata
from reidrt.runtime.network import DEFAULT_SIZE
from reidrt.runtime.parity import coarser, compare
from reidrt.verification.subject import baseline, examine

_log = logging.getLogger(__name__)

_REMEDIES = {
    "fp32": "Try another format, or batch=1.",
    "fp16": "Export it in FP32.",
    "int8": "Calibrate on more varied crops, or export it in FP16.",
}


class Export:
    def __init__(
        self,
        source: Any,
        options: Options,
        target: Target,
        folder: Path,
        precision: str,
        batch: int | None,
        max_batch: int,
    ) -> None:
        self._target, self._folder, self._precision, self._batch = target, folder, precision, batch
        self._max_batch = max_batch
        if precision == "int8":
            require_quantiser(target.format)
        self._module = TorchSource(source) if is_torch_source(source) else None
        self._file = self._find(source, options)
        self._source = self._open(options)
        self._name = self._file.name
        if target.format == "onnx" and target.device != "cpu":  # A device that is not there fails before the work.
            open_file(self._source.file, replace(self._source.options, device=target.device))
        if self._source.network.precision == "int8":
            if precision != "fp32":
                raise InputError(
                    f"{self._name} is quantised already. Export its float original, or leave `precision` out."
                )
            self._precision = "int8"

    def run(self, calibrating: Sequence[Crop], checking: Sequence[Crop] | None) -> ExportReport:
        """Without crops for `checking`, nothing is checked."""
        network, recipe = self._source.network, self._source.recipe.preprocess
        images = encode(figures(), recipe, network.size)
        expected = self._expected(checking) if checking else None
        staged = self._target.staged(self._folder)
        with as_model_error(f"Cannot export {self._name}", "Try another format, precision or batch size."):
            standard = standard_graph(network)
            model, repairs = with_batch(standard, images, self._batch, network)
            plan = None
            if calibrating:
                plan = make_plan(
                    standard, encode(calibrating, recipe, network.size), images, self._name, self._batch or 1
                )
            if checking and self._precision == "fp16":
                batches = graphs.in_batches(encode(checking, recipe, network.size), network.batch.minimum)
                if fault := overflow(standard, batches):
                    raise self._refusal(f"it would give non-finite output wherever it runs in FP16: {fault}")
            _log.info("Writing %s in %s", self._target.path, self._precision)
            metadata = Metadata(recipe, network.size, self._file.architecture)
            half = self._precision == "fp16"
            job = writers.Job(self._name, model, images, metadata, half, plan, self._target.device, self._max_batch)
            writers.write(job, self._target.format, staged)
        source_files = [self._file.origin, *self._file.side_files()]
        report = ExportReport(
            source=self._name,
            path=self._target.path,
            format=self._target.format,
            precision=self._precision,
            batch=self._batch or "dynamic",
            max_batch=self._max_batch if self._target.format == "tensorrt" and not self._batch else self._batch,
            input_size=network.size,
            preprocess=recipe,
            size_bytes=sum(file.stat().st_size for file in self._target.staged_files(self._folder)),
            source_bytes=sum(file.stat().st_size for file in source_files),
            size_note=size_note(self._file.origin, self._precision) if self._file.origin != self._file.path else "",
            repairs=tuple(repairs),
            int8_share=plan.share if plan else None,
            calibration_crops=len(calibrating),
        )
        return self._checked(report, job, checking, *expected) if checking and expected else report

    def _find(self, source: Any, options: Options) -> ModelFile:
        if self._module:
            path = self._folder / "module.onnx"
            self._module.write_onnx(path, options.input_size or DEFAULT_SIZE)
            return described(self._module.name, path, "onnx", options)
        if locate(source)[1] not in ("onnx", "checkpoint"):
            raise InputError(f"Cannot export from {source}. Use the checkpoint or ONNX file that it was made from.")
        return resolve(source, options)

    def _open(self, options: Options) -> Opened:
        file, output = self._file, options.output
        if isinstance(output, str) and output not in (port.name for port in file.description.outputs):
            with as_model_error(f"Cannot cut {file.name} at '{output}'", "Choose another `output`."):
                model = graphs.load(file.path)
                cut(model, output, file.name)
            path = self._folder / "cut.onnx"
            path.write_bytes(model.SerializeToString())
            # The module cannot give a tensor from its inside, so the graph becomes the reference.
            options, self._module = replace(options, output=None), None
            file = described(file.name, path, "onnx", options)
        return open_file(file, options)

    def _expected(self, crops: Sequence[Crop]) -> tuple[Rows, bool]:
        """The source's rows, and whether it sees everyone alike."""
        found, network = baseline(self._source, crops), self._source.network
        if found.fault:
            raise ModelError(f"Cannot export {self._name}: {found.fault}.")
        if found.collapsed:
            warn(
                f"{self._name} sees everyone alike (mean cosine {found.likeness:.4f} between unlike figures), and so "
                "will its export. The usual causes are wrong preprocessing and untrained weights."
            )
        if self._module:
            images = encode(crops, self._source.recipe.preprocess, network.size)
            return self._module.rows(images, network.output_index), found.collapsed
        return found.rows, found.collapsed

    def _checked(
        self, report: ExportReport, job: writers.Job, crops: Sequence[Crop], expected: Rows, collapsed: bool
    ) -> ExportReport:
        """Load the file as a user would, with nothing but what it stores, and run it from raw pixels."""
        _log.info("Checking it against %s on %d crops", self._name, len(crops))
        try:
            exported = self._load(self._target.staged(self._folder))
            found = examine(exported, crops)
        except ModelError as error:
            raise self._refusal(f"it does not run ({error})") from error
        if found.fault:
            raise self._refusal(found.fault)
        if found.rows.shape != expected.shape:
            raise self._refusal(f"its rows hold {found.rows.shape[1]} values, and the source's {expected.shape[1]}")
        parity = compare(found.rows, expected, coarser(self._precision, self._source.coarsest))
        if found.collapsed and not collapsed:
            raise self._refusal(f"it sees everyone alike (mean cosine {found.likeness:.4f}), and its source does not")
        if not parity.ok:
            raise self._refusal("; ".join(parity.shortfalls))
        fp32 = self._source
        if job.half or job.plan:
            path = self._target.staged(self._folder, "fp32")
            writers.write(replace(job, half=False, plan=None), self._target.format, path)
            fp32 = self._load(path)
        return replace(report, parity=parity, batch_sizes=found.batch_sizes, speed=measure_speed(exported, fp32, crops))

    def _load(self, path: Path) -> Opened:
        options = Options(device=self._target.device)
        return open_file(described(self._target.path.name, path, self._target.format, options), options)

    def _refusal(self, problem: str) -> ParityError:
        return ParityError(
            f"{self._target.path} was not written, because it does not match {self._name}: {problem}. "
            f"{_REMEDIES[self._precision]}"
        )
