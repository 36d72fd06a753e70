"""Folders of crops, and labelled sets of them."""

from reidrt.datasets.folders import files_below, find_images, images_at, is_image, sample_crops
from reidrt.datasets.folders import images_by_name, name_in, person_in
from reidrt.datasets.labelled import NOBODY, Dataset, read_dataset
