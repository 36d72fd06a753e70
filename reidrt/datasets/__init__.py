"""What users have on disk: image folders, labelled sets, detection files and video."""

from reidrt.datasets.detections import Detections, as_detections, read_detections
from reidrt.datasets.folders import find_images, images_at, is_image, person_in, sample_crops
from reidrt.datasets.footage import Footage, Unreadable, open_footage
from reidrt.datasets.labelled import NOBODY, Dataset, read_dataset

__all__ = [
    "NOBODY",
    "Dataset",
    "Detections",
    "Footage",
    "Unreadable",
    "as_detections",
    "find_images",
    "images_at",
    "is_image",
    "open_footage",
    "person_in",
    "read_dataset",
    "read_detections",
    "sample_crops",
]
