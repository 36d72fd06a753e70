"""TensorRT's engine files: the plan inside, the record beside it, and what the plan takes and gives."""

import hashlib
import json
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from reidrt.backends.interface import ExportJob, Format
from reidrt.backends.tensorrt import toolkit
from reidrt.errors import ModelError, warn
from reidrt.files import HashedFiles
from reidrt.images import Preprocess
from reidrt.libraries import ONNX_QUANTISER
from reidrt.scheduling import BackendOptions
from reidrt.specs import METADATA_KEY, ULTRALYTICS, BatchRule, Description, Evidence, Metadata, Precision, TensorSpec

_DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16"}
_LONGEST_RECORD = 1 << 20


class EngineFormat(Format):
    name = "tensorrt"
    suffixes = (".engine", ".plan", ".trt")
    signature = rb"ptrt|ftrt"
    advice = "a TensorRT engine. Rename it to end in .engine"
    default_device = "auto"
    is_slow_to_write = True
    bounds_dynamic_batch = True
    quantiser = ONNX_QUANTISER

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        return describe_engine(source.name, source.path, options)

    def require_writer(self, device: str) -> None:
        if device.startswith(("auto", "cuda")):
            toolkit.usable(device, building=True)

    def written_files(self, path: Path) -> list[Path]:
        return [record_path(path), path]

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.tensorrt.build import export_engine

        export_engine(job, path)


class Build(NamedTuple):
    """The `engine` field of the record beside an exported plan."""

    sha256: str
    precision: Precision
    built_with: str


def record_path(engine: Path) -> Path:
    return engine.with_name(engine.name + ".json")


def write_engine(path: Path, plan: bytes, metadata: Metadata, precision: Precision, built_with: str) -> None:
    """Write the plan as it is, so that trtexec and DeepStream load it, and the preprocessing in a file of its own."""
    build = Build(hashlib.sha256(plan).hexdigest(), precision, built_with)
    path.write_bytes(plan)
    record_path(path).write_text(json.dumps(json.loads(metadata.to_json()) | {"engine": build._asdict()}, indent=2))


def split_header(content: bytes) -> tuple[dict[str, Any] | None, bytes]:
    """Split Ultralytics' header, a 4-byte length and that much JSON, from the plan. Other files have none."""
    end = 4 + int.from_bytes(content[:4], "little")
    if end <= len(content) and content[4:5] == b"{":
        with suppress(ValueError, RecursionError):
            return json.loads(content[4:end]), content[end:]
    return None, content


def describe_engine(name: str, path: Path, options: BackendOptions) -> Description:
    """Describe a plan. Of a profile's input sizes, take the one asked for if it is among them, or else the optimal."""
    trt, gpu = toolkit.usable(options.device)
    prefix, plan = split_header(path.read_bytes())
    text, build = _record(record_path(path))
    origin = build.built_with if build else ""
    load = partial(toolkit.Engine, allow_host_code=options.allow_host_code, origin=origin)
    with gpu.current(), closing(load(trt, gpu, plan, name)) as engine:
        found = _interface(trt, engine.native, name, options.input_size)
        ours = engine.native.name == METADATA_KEY
    if build and build.sha256 == hashlib.sha256(plan).hexdigest():
        return replace(found, precision=build.precision, metadata=text)
    if build:
        warn(
            f"{record_path(path)} belongs to another engine than {name}, so the preprocessing in it is not used. "
            "Export the engine again, or delete that file and set `preprocess`."
        )
    if ours and not build:
        found = replace(found, lost_metadata=record_path(path).name)
    if prefix is not None:
        settings = prefix["args"] if isinstance(prefix.get("args"), dict) else {}
        stated: Precision | None = "int8" if settings.get("int8") else "fp16" if settings.get("half") else None
        found = replace(found, notes={key: str(value) for key, value in prefix.items()})
        return replace(found, precision=stated or found.precision, evidence=found.evidence or ULTRALYTICS)
    return found


def _record(path: Path) -> tuple[str, Build | None]:
    """Read the record beside a plan: its text and its `engine` field. Nothing if it is not there, or not ours."""
    try:
        with path.open("rb") as file:
            text = file.read(_LONGEST_RECORD).decode("utf-8-sig")
        fields = json.loads(text)
        if not (isinstance(fields, dict) and "engine" in fields and "preprocess" in fields):
            return "", None  # Another program's file of the same name.
        build = Build._make(str(fields["engine"][field]) for field in Build._fields)
        if build.precision not in ("fp32", "fp16", "int8"):
            raise ValueError(build.precision)
    except FileNotFoundError:
        return "", None
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ModelError(
            f"{path}, which holds the engine's preprocessing, is damaged or unreadable. "
            "Export the engine again, or delete that file and set `preprocess`."
        ) from error
    return text, build


def _interface(trt: Any, engine: Any, name: str, size: tuple[int, int] | None) -> Description:
    """Read an engine's inputs, outputs and batch range."""
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []
    batch = BatchRule()
    for tensor in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        kind = engine.get_tensor_dtype(tensor).name
        shape = tuple(side if side > 0 else None for side in engine.get_tensor_shape(tensor))
        port = TensorSpec(tensor, shape, _DTYPES.get(kind, kind.lower()))
        is_input = engine.get_tensor_mode(tensor) == trt.TensorIOMode.INPUT
        if engine.get_tensor_format(tensor) != trt.TensorFormat.LINEAR or (is_input and kind == "INT8"):
            raise ModelError(
                f"Tensor {port} of {name} is packed or quantised in a way that the engine does not tell. "
                "Rebuild it with plain float inputs and outputs (without trtexec's --inputIOFormats)."
            )
        if is_input and len(shape) == 4:
            port, batch = _profiled(engine, port, size)
        (inputs if is_input else outputs).append(port)
    # A plan does not tell which precision its layers have. Float inputs and outputs are usual at any.
    half = any(port.dtype == "float16" for port in (*inputs, *outputs))
    pixels = any(port.dtype == "uint8" for port in inputs)
    evidence = Evidence(Preprocess(), "the input is 8-bit pixels; RGB is assumed") if pixels else None
    return Description(tuple(inputs), tuple(outputs), batch, "fp16" if half else "unknown", evidence)


def _profiled(engine: Any, port: TensorSpec, size: tuple[int, int] | None) -> tuple[TensorSpec, BatchRule]:
    if None not in port.shape:
        return port, BatchRule(port.shape[0] or 1, port.shape[0])
    least, usual, most = map(tuple, engine.get_tensor_profile_shape(port.name, 0))
    wanted = usual[1:] if not size else (3, *size) if usual[1] == 3 else (*size, 3)
    fits = all(low <= side <= high for low, side, high in zip(least[1:], wanted, most[1:], strict=True))
    return replace(port, shape=(port.shape[0], *(wanted if fits else usual[1:]))), BatchRule(max(least[0], 1), most[0])
