"""A stand-in for torchreid's FeatureExtractor."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from reidrt.arrays import Embeddings, as_numbers
from reidrt.errors import InputError
from reidrt.images import Preprocess
from reidrt.loading import kind_of
from reidrt.model import ReIDModel

_log = logging.getLogger(__name__)


class FeatureExtractor:
    """Takes torchreid's arguments. Paths and RGB arrays go in, and raw features come out as a NumPy array.

    >>> features = FeatureExtractor("osnet_x0_25", "weights.pth", device="cpu")(["a.jpg", rgb_array])

    Args:
        model_name: Only needed for what a checkpoint cannot tell: a ResNet's last stride.
        model_path: Anything that ReIDModel takes. There is no falling back to ImageNet weights.
        image_size, pixel_mean, pixel_std, pixel_norm: Left out, they come from the model, as for ReIDModel.
    """

    def __init__(
        self,
        model_name: str = "",
        model_path: str | os.PathLike[str] = "",
        image_size: tuple[int, int] | None = None,
        pixel_mean: Sequence[float] | None = None,
        pixel_std: Sequence[float] | None = None,
        pixel_norm: bool = True,
        device: object = "auto",
        verbose: bool = True,
    ) -> None:
        if not model_path:
            raise InputError("FeatureExtractor needs `model_path`: a model file, or a zoo name like 'omz_0288'.")
        preprocessing: Preprocess | str | None = None if pixel_norm else "unit"
        if pixel_norm and not (pixel_mean is None and pixel_std is None):
            mean, std = (
                (255 * as_numbers(usual if given is None else given, "pixel_mean and pixel_std")).tolist()
                for given, usual in ((pixel_mean, (0.485, 0.456, 0.406)), (pixel_std, (0.229, 0.224, 0.225)))
            )
            preprocessing = Preprocess(mean=mean, std=std)
        is_checkpoint = kind_of(os.fspath(model_path)) == "checkpoint"
        architecture = model_name if is_checkpoint and model_name.startswith("resnet") else None
        settings: dict[str, Any] = {"preprocess": preprocessing, "input_size": image_size, "architecture": architecture}
        self.model = ReIDModel(model_path, device=str(device), **settings)
        if verbose:
            _log.info("%r", self.model)

    def __call__(self, images: Any) -> Embeddings:
        if hasattr(images, "detach"):
            raise InputError("torchreid takes a tensor as preprocessed, which reidrt does itself. Pass RGB arrays.")
        if isinstance(images, np.ndarray) and images.ndim == 2:
            images = [images]
        return self.model.embed(images, color="rgb", normalize=False)
