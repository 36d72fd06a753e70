"""One export, step by step: open the source, standardise its graph, write the file, and check it."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidrt import onnx_graphs
from reidrt.arrays import Embeddings
from reidrt.backends import ExportJob, best_reader
from reidrt.errors import InputError, ModelError, ParityError, as_model_error, warn
from reidrt.exporting.pytorch import TorchSource, is_torch_source
from reidrt.exporting.report import ExportReport, measure_speed, size_note
from reidrt.exporting.target import Target
from reidrt.files import check_spares, writing
from reidrt.images import Crop, Preprocess, first_views, preprocess_batch
from reidrt.loading import LoadedNetwork, Located, ModelFile, Options, describe, locate, prepare
from reidrt.loading.reid import REID, own_preprocessing
from reidrt.onnx_graphs import in_batches, load_onnx, plan_int8, standard_graph, with_batch, with_input_for
from reidrt.parity import coarser, compare
from reidrt.specs import DEFAULT_SIZE, Metadata, Precision
from reidrt.verification import baseline, with_batches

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
        precision: Precision,
        batch: int | None,
        max_batch: int,
        host: Preprocess | None,
    ) -> None:
        self._target = target
        self._folder = folder
        self._precision = precision
        self._batch = batch
        self._max_batch = max_batch
        if precision == "int8":
            target.format.quantiser.require_installed()  # Now, and not after the calibration.
        self._module = TorchSource(source) if is_torch_source(source) else None
        if self._module:
            options = replace(options, input_size=options.input_size or self._module.input_size)
        self._file = self._find(source, options)
        self._spare_source(source)
        self._source = self._open(options)
        self._name = self._file.name
        self._preprocessing = self._stored_preprocessing(host)
        if target.format.name == "onnx" and target.device != "cpu":  # A device that is not there fails before the work.
            prepare(self._source.file, replace(self._source.options, device=target.device, backend=None), REID)
        if self._source.network.precision == "int8":
            if precision != "fp32":
                raise InputError(f"{self._name} is quantised already. Export its original, or leave `precision` out.")
            self._precision = "int8"

    def run(self, calibrating: Sequence[Crop], checking: Sequence[Crop] | None) -> ExportReport:
        """Write the file into the staging folder, and check it. Without crops for `checking`, nothing is checked."""
        network = self._source.network
        preprocessing = self._preprocessing
        images = preprocess_batch(first_views(), preprocessing, network.size)
        expected = self._expected(checking) if checking else None
        staged = self._target.staged(self._folder)
        with as_model_error(f"Cannot export {self._name}", "Try another format, precision or batch size."):
            standard = with_input_for(standard_graph(network), preprocessing, self._source.preprocessing.preprocess)
            model, repairs = with_batch(standard, images, self._batch, network)
            plan = None
            if calibrating:
                calibration = preprocess_batch(calibrating, preprocessing, network.size)
                plan = plan_int8(standard, calibration, images, self._name, self._batch or 1)
            if checking and self._precision == "fp16":
                batches = in_batches(preprocess_batch(checking, preprocessing, network.size), network.batch.minimum)
                if fault := onnx_graphs.fp16_overflow(standard, batches):
                    raise self._refusal(f"it would give non-finite output wherever it runs in FP16: {fault}")
            _log.info("Writing %s in %s", self._target.path, self._precision)
            is_assumed = self._source.preprocessing.assumed
            metadata = Metadata(preprocessing, network.size, self._file.architecture, is_assumed)
            half = self._precision == "fp16"
            job = ExportJob(self._name, model, images, metadata, half, plan, self._target.device, self._max_batch)
            with writing(self._target.path):
                self._target.format.write(job, staged)
        origin = self._file.origin
        report = ExportReport(
            source=self._name,
            path=self._target.path,
            format=self._target.format.name,
            precision=self._precision,
            batch=self._batch or "dynamic",
            max_batch=self._max_batch if self._target.format.bounds_dynamic_batch and not self._batch else self._batch,
            input_size=network.size,
            preprocess=preprocessing,
            preprocess_assumed=self._source.preprocessing.assumed,
            size_bytes=sum(file.stat().st_size for file in self._target.staged_files(self._folder)),
            source_bytes=origin.size_bytes(),
            size_note=size_note(self._file, self._precision),
            repairs=tuple(repairs),
            int8_share=plan.share if plan else None,
            calibration_crops=len(calibrating),
        )
        return self._checked(report, job, checking, *expected) if checking and expected else report

    def _spare_source(self, source: Any) -> None:
        """Refuse a target that would replace a file of the source's. Only the source itself may be replaced."""
        main, *side_files = self._file.origin.paths()
        if self._module and isinstance(source, (str, os.PathLike)):
            main = Path(source)
        for file in self._target.files:
            check_spares(file, side_files if file == self._target.path else [main, *side_files])

    def _stored_preprocessing(self, host: Preprocess | None) -> Preprocess:
        """Choose what the exported file takes. Warn where an option only relabels it, or cannot be folded in."""
        used = self._source.preprocessing.preprocess
        own = own_preprocessing(self._source.file)
        if not own.assumes_scaling and not used.scales_like(own.preprocess):
            warn(
                f"{self._name} takes the preprocessing '{own.preprocess}' ({own.reason}). `preprocess` only relabels "
                f"it as '{used}'. For a host that feeds it that, use accepts= (--accepts), which changes the graph."
            )
        if host is None:
            return used
        if host.letterbox != used.letterbox:
            how = "padded" if used.letterbox else "stretched"
            warn(f"{self._name} takes crops that are {how} to size, which no graph can do. Set its host to do that.")
        return replace(used, color=host.color, mean=host.mean, std=host.std)

    def _find(self, source: Any, options: Options) -> ModelFile:
        if self._module:
            path = self._folder / "module.onnx"
            self._module.write_onnx(path, options.input_size or DEFAULT_SIZE)
            file = describe(Located(self._module.name, path, "onnx"), options)
            evidence = self._module.evidence or file.description.evidence
            return replace(file, description=replace(file.description, evidence=evidence))
        located = locate(source)
        if located.format.name != "onnx" and not located.format.translates_to_onnx:
            raise InputError(f"Cannot export from {source}. Use the checkpoint, ONNX file or IR that it was made from.")
        return describe(located, options, as_onnx=True)

    def _open(self, options: Options) -> LoadedNetwork:
        file = self._file
        output = options.output
        if self._module and (numbered := re.fullmatch(r"output_(\d+)", str(output))):  # Whatever else it is called.
            output = int(numbered[1])
            options = replace(options, output=output)
        if isinstance(output, str) and output not in (port.name for port in file.description.outputs):
            with as_model_error(f"Cannot cut {file.name} at '{output}'", "Choose another `output`."):
                model = onnx_graphs.cut_at(load_onnx(file.files.path), output, file.name)
            path = self._folder / "cut.onnx"
            path.write_bytes(model.SerializeToString())
            # The module cannot give a tensor from its inside, so the graph becomes the reference.
            options = replace(options, output=None)
            self._module = None
            file = describe(Located(file.name, path, "onnx"), replace(options, architecture=None))
            file = replace(file, description=replace(file.description, evidence=self._file.description.evidence))
        # A checkpoint's graph itself is the reference. Naming its reader spares a warning if that is a slow one.
        reader, _ = best_reader("onnx", "cpu")
        options = replace(options, backend=reader.name if reader else None)
        return prepare(replace(file, names_runtime=True), options, REID)

    def _expected(self, crops: Sequence[Crop]) -> tuple[Embeddings, bool]:
        """Return the source's rows, and whether it sees everyone alike."""
        found = baseline(self._source.run, crops)
        network = self._source.network
        if found.fault:
            raise ModelError(f"Cannot export {self._name}: {found.fault}.")
        if found.collapsed:
            warn(
                f"{self._name} sees everyone alike (mean cosine {found.likeness:.4f} between unlike figures), and so "
                "will its export. The usual causes are wrong preprocessing and untrained weights."
            )
        if self._module:
            images = preprocess_batch(crops, self._source.preprocessing.preprocess, network.size)
            return self._module.embeddings(images, network.output_indices[0]), found.collapsed
        original = self._in_own_runtime()
        return original.run(crops) if original else found.embeddings, found.collapsed

    def _in_own_runtime(self) -> LoadedNetwork | None:
        """Open a translated source as it is, if its runtime is installed. The check then covers the translation too."""
        file = self._source.file
        reader = None if file.kind == "checkpoint" or file.kind == file.format.name else best_reader(file.kind)[0]
        if reader is None:
            return None
        options = replace(self._source.options, backend=reader.name, preprocess=self._source.preprocessing.preprocess)
        return prepare(describe(Located(file.name, file.origin.path, file.kind), options), options, REID)

    def _checked(
        self, report: ExportReport, job: ExportJob, crops: Sequence[Crop], expected: Embeddings, collapsed: bool
    ) -> ExportReport:
        """Load the file as a user would, with nothing but what it stores, and run it from raw pixels."""
        _log.info("Checking it against %s on %d crops", self._name, len(crops))
        try:
            exported = self._load(self._target.staged(self._folder))
            found = with_batches(baseline(exported.run, crops), exported, crops)
        except ModelError as error:
            raise self._refusal(f"it does not run ({error})") from error
        if found.fault:
            raise self._refusal(found.fault)
        if found.embeddings.shape != expected.shape:
            raise self._refusal(f"it gives {found.embeddings.shape[1]} values, and its source {expected.shape[1]}")
        parity = compare(found.embeddings, expected, coarser(self._precision, self._source.effective_precision))
        if found.collapsed and not collapsed:
            raise self._refusal(f"it sees everyone alike (mean cosine {found.likeness:.4f}), and its source does not")
        if not parity.ok:
            raise self._refusal("; ".join(parity.shortfalls))
        fp32 = self._source
        if (job.fp16 or job.int8) and not self._target.format.is_slow_to_write:
            path = self._target.staged(self._folder, "fp32")
            self._target.format.write(replace(job, fp16=False, int8=None), path)
            fp32 = self._load(path)
        return replace(report, parity=parity, batch_sizes=found.batch_sizes, speed=measure_speed(exported, fp32, crops))

    def _load(self, path: Path) -> LoadedNetwork:
        """Open a written file with nothing but what it stores. Whatever is doubtful about it has been said."""
        options = Options(device=self._target.device, output=0)
        file = describe(Located(self._target.path.name, path, self._target.format.name), options)
        return prepare(replace(file, metadata=file.metadata and replace(file.metadata, assumed=False)), options, REID)

    def _refusal(self, problem: str) -> ParityError:
        fault = f"it does not match {self._name}: {problem}"
        return ParityError(f"{self._target.path} was not written, because {fault}. {_REMEDIES[self._precision]}")
