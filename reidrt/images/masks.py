"""Segmentation masks, cut to their boxes."""

from typing import Any

import numpy as np

from reidrt.arrays import Mask, as_numbers
from reidrt.errors import InputError


def cut_masks(masks: Any, corners: list[list[int]], valid: Mask, frame: tuple[int, int]) -> list[Mask]:
    """Cut each mask to its box. Whole numbers count above 0, and floats above 0.5. None keeps a whole box."""
    if not isinstance(masks, (list, tuple)):
        masks = as_numbers(masks, "the masks", "buif")
        masks = masks[None] if masks.ndim == 2 and masks.size else np.atleast_1d(masks)
    if len(masks) != len(corners):
        raise InputError(f"There are {len(corners)} boxes and {len(masks)} masks. Pass one mask per box.")
    cut = []
    for index, (left, top, right, bottom) in enumerate(corners):
        if masks[index] is None or not valid[index]:
            cut.append(np.ones((1, 1), bool))
            continue
        mask = as_numbers(masks[index], f"mask {index}", "buif")
        if mask.shape == frame:
            mask = mask[top:bottom, left:right]
        elif mask.shape != (bottom - top, right - left):
            raise InputError(
                f"Mask {index} has shape {mask.shape}, which is neither the frame's {frame} nor its box's "
                f"{(bottom - top, right - left)}. Resize it to the frame; in Ultralytics, use retina_masks=True."
            )
        cut.append(mask > (0.5 if mask.dtype.kind == "f" else 0))
    return cut
