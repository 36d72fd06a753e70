"""What users have on disk: image folders, labelled sets, detection files and video."""

from reidrt.datasets.detections import (
    Detections,
    Reading,
    as_detections,
    is_tracks_file,
    read_detections,
    write_with_ids,
)
from reidrt.datasets.folders import find_images, images_at, is_image, person_in, sample_crops
from reidrt.datasets.footage import Footage, open_footage, require_recording
from reidrt.datasets.frame_folder import Unreadable
from reidrt.datasets.labelled import NOBODY, Dataset, read_dataset
from reidrt.datasets.track_ids import track_key
from reidrt.datasets.video import Video

__all__ = [
    "NOBODY",
    "Dataset",
    "Detections",
    "Footage",
    "Reading",
    "Unreadable",
    "Video",
    "as_detections",
    "find_images",
    "images_at",
    "is_image",
    "is_tracks_file",
    "open_footage",
    "person_in",
    "read_dataset",
    "read_detections",
    "require_recording",
    "sample_crops",
    "track_key",
    "write_with_ids",
]
