"""Folders of crops, and labelled sets of them."""

from reidrt.datasets.folders import (
    files_below,
    find_images,
    images_at,
    images_by_name,
    is_image,
    name_in,
    person_in,
    sample_crops,
)
from reidrt.datasets.labelled import NOBODY, Dataset, read_dataset
