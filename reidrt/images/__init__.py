"""From frames, boxes and image files to the tensors that a network takes."""
