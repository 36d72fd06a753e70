"""Person detectors, on the same loader and back ends as the ReID models."""

from reidrt.detection.detector import Detector, DetectorInfo, open_detector
from reidrt.detection.family import checked_boxes
