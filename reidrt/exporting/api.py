"""`reidrt.export`, and the checks on its arguments that come before any work."""

import os
from dataclasses import replace
from typing import Any, cast

from reidrt.datasets import sample_crops
from reidrt.errors import InputError, check_choice
from reidrt.exporting.report import ExportReport
from reidrt.exporting.target import Target
from reidrt.files import user_path
from reidrt.images import Crop, Preprocess, as_preprocess, drawn_crops
from reidrt.loading import Options, positive
from reidrt.scheduling import GPU_BATCH
from reidrt.specs import Precision

_MIN_CROPS = 32
_MAX_CROPS = 512
_HELD_OUT_EVERY = 5
_MAX_HELD_OUT = 64
_MAX_BATCH = 1024


def export(
    source: Any,
    target: str | os.PathLike[str],
    *,
    precision: str = "fp32",
    batch: int | str = "dynamic",
    calibration: Any = None,
    output: str | int | None = None,
    preprocess: str | Preprocess | None = None,
    input_size: tuple[int, int] | None = None,
    architecture: str | None = None,
    overwrite: bool = False,
    check: bool = True,
    device: str = "auto",
    max_batch: int | None = None,
    accepts: str | Preprocess | None = None,
    flatten: bool = False,
) -> ExportReport:
    """Write a model as ONNX, OpenVINO, TFLite or TensorRT. The file appears only once it has matched its source.

    >>> export("osnet_x0_25_msmt17", "osnet.tflite", precision="int8", calibration="crops/").parity.mean_cosine

    Args:
        source: A checkpoint, zoo name or ONNX file. With PyTorch installed, also a module or a TorchScript file.
        target: A path that ends in .onnx, .xml, .tflite or .engine.
        precision: "fp32", "fp16" or "int8".
        batch: "dynamic", or a fixed size.
        calibration: A folder of person crops, or crops as `embed` takes them. INT8 needs at least 32, and holds
            every fifth out for the check. Other precisions use up to 64 for the check, in place of drawn figures.
        output: The output to keep, or any tensor at which to end the graph.
        preprocess, input_size, architecture, flatten: As for ReIDModel. The file stores its preprocessing and size.
        overwrite: Allow replacing an existing target. It never skips the check.
        check: False skips the comparison with the source.
        device: Where the file is checked, and an engine built. By default the CPU, and for an engine the first GPU.
        max_batch: The largest batch of an engine whose batch is dynamic. Default: 32.
        accepts: The preprocessing of the host that will run the file. The difference to the model's own colour order
            and scaling becomes part of the graph.

    Raises:
        ParityError: The file does not match its source. An older target is left as it was.
    """
    check_choice("precision", precision, ("fp32", "fp16", "int8"))
    Options(device=device)
    # The source is the reference, so it runs on the CPU.
    options = Options(device="cpu", architecture=architecture, output=output, flatten=flatten)
    options = replace(options, preprocess=preprocess, input_size=input_size)
    host = None if accepts is None else as_preprocess(accepts)
    size = None if isinstance(batch, str) and batch == "dynamic" else positive("batch, unless it is 'dynamic',", batch)
    if size and size > _MAX_BATCH:
        raise InputError(f"batch={size} is above the limit of {_MAX_BATCH}. Use 'dynamic' for any size.")
    if not isinstance(target, (str, os.PathLike)) or "\0" in os.fspath(target):
        raise InputError(f"The target must be a path, got {target!r}.")
    place = Target(user_path(target), overwrite=overwrite, device=device)
    largest = GPU_BATCH if max_batch is None else positive("max_batch", max_batch)
    if max_batch is not None and (size or not place.format.bounds_dynamic_batch or largest > _MAX_BATCH):
        raise InputError(f"max_batch is for an engine with a dynamic batch, up to {_MAX_BATCH}. Leave it out.")
    calibrating, checking = _crops(calibration, precision)

    from reidrt.exporting.pipeline import Export  # It imports onnx, which `import reidrt` must not.

    with place.staging() as folder:
        job = Export(source, options, place, folder, cast("Precision", precision), size, largest, host)
        report = job.run(calibrating, checking if check else None)
        place.publish(folder)
    return report


def _crops(calibration: Any, precision: str) -> tuple[list[Crop], list[Crop]]:
    """Return the crops to calibrate on, and other crops to check on."""
    if calibration is None:
        if precision == "int8":
            raise InputError(
                f"INT8 needs `calibration`: a folder of at least {_MIN_CROPS} person crops from your own cameras. "
                "A few hundred are best."
            )
        return [], drawn_crops()
    crops = sample_crops(calibration, _MAX_CROPS if precision == "int8" else _MAX_HELD_OUT)
    fewest = _MIN_CROPS if precision == "int8" else 2
    if len(crops) < fewest:
        raise InputError(
            f"Too few calibration crops: {len(crops)} different ones, where {precision} needs at least {fewest}. "
            "A few hundred, of many people, are best."
        )
    if precision != "int8":
        return [], crops
    held_out = range(_HELD_OUT_EVERY // 2, len(crops), max(_HELD_OUT_EVERY, -(-len(crops) // _MAX_HELD_OUT)))
    return [crop for index, crop in enumerate(crops) if index not in held_out], [crops[index] for index in held_out]
