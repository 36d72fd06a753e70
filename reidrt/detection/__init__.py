"""Person detectors, on the same loader and back ends as the ReID models."""

from reidrt.detection.boxes import checked_boxes
from reidrt.detection.detector import Detector, DetectorInfo, open_detector
