"""From frames, boxes and image files to the tensors that a network takes."""

from reidrt import _opencv
from reidrt.images.boxes import MAX_COMPARED, check_units, continuations, overlaps
from reidrt.images.crops import Crop, as_crop, as_frame, is_turned, read_image, windows
from reidrt.images.figures import draw, drawn_crops, first_views
from reidrt.images.frames import COLORS, MAX_PIXELS
from reidrt.images.preprocess import FILTERS, IMAGENET_MEAN, IMAGENET_STD, PRESETS
from reidrt.images.preprocess import Adjustment, Preprocess, as_preprocess
from reidrt.images.preprocessor import Layout, Preprocessor, preprocess_batch
from reidrt.images.scene import Boxes, BoxOptions, Scene, scenes_of
