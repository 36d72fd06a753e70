"""ReIDModel's options, checked before anything is downloaded or converted."""

import operator
import re
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from reidrt.backends import BACKENDS
from reidrt.errors import InputError, check_choice
from reidrt.images import Adjustment, Preprocess, as_preprocess
from reidrt.scheduling import BackendOptions
from reidrt.specs import MAX_SIDE, Precision

_PRECISIONS = ("fp32", "fp16", "bf16")


@dataclass(kw_only=True)
class Options:
    device: str = "auto"
    backend: str | None = None
    precision: str | None = None
    preprocess: str | Preprocess | Adjustment | None = None
    input_size: tuple[int, int] | None = None
    architecture: str | None = None
    output: str | int | None = None
    max_batch: int | None = None
    threads: int | None = None
    cuda_graphs: bool = False
    allow_host_code: bool = False
    flatten: bool = False

    def __post_init__(self) -> None:
        _check_device(self.device)
        if self.backend is not None:
            check_choice("backend", self.backend, BACKENDS)
        if self.precision is not None:
            check_choice("precision", self.precision, _PRECISIONS)
        if isinstance(self.preprocess, Adjustment):
            self.preprocess.applied_to(Preprocess())
        elif self.preprocess is not None:
            as_preprocess(self.preprocess)
        if self.input_size is not None:
            self.input_size = _size(self.input_size)
        if self.architecture is not None and not isinstance(self.architecture, str):
            raise InputError(f"architecture must be a name such as 'resnet50', got {self.architecture!r}.")
        if self.max_batch is not None:
            self.max_batch = positive("max_batch", self.max_batch)
        if self.threads is not None:
            self.threads = positive("threads", self.threads)
        for name in ("cuda_graphs", "allow_host_code", "flatten"):  # The string "false" must not switch one on.
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, got {getattr(self, name)!r}.")

    def for_backend(self) -> BackendOptions:
        precision = cast("Precision | None", self.precision)
        tensorrt = self.cuda_graphs, self.allow_host_code
        return BackendOptions(self.device, precision, self.input_size, self.max_batch, *tensorrt)


def _check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?|intel-gpu|npu", device):
        raise InputError(f"Unknown device {device!r}. Use one of: auto, cpu, cuda, cuda:N, intel-gpu, npu.")


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, got {value!r}.")
    return int(value)


def _size(value: Any) -> tuple[int, int]:
    try:
        height, width = (operator.index(side) for side in value)
    except (TypeError, ValueError):
        height = width = 0
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise InputError(f"input_size must be (height, width), each from 1 to {MAX_SIDE}, got {value!r}.")
    return height, width
