"""The networks that a checkpoint can hold, one file a family."""
