"""Embedding a whole folder or video into a file, on one machine or a Ray cluster."""
