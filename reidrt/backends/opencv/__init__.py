"""OpenCV's DNN module."""

from reidrt.backends.opencv.backend import OpenCV
