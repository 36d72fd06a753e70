"""Embed the people in one image, and print the distances between them.

python examples/embed_frame.py MODEL IMAGE 10,20,60,170 200,40,255,190
"""

import sys

import cv2

import reidrt

weights, image, *corners = sys.argv[1:]
boxes = [[float(value) for value in box.split(",")] for box in corners]

with reidrt.ReIDModel(weights) as model:
    print(model)
    rows, valid = model.embed_boxes(cv2.imread(image), boxes, return_valid=True)
print(reidrt.distances(rows, rows, valid_a=valid, valid_b=valid).round(2))
