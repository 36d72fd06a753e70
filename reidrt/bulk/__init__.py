"""Embedding a whole folder or video into a file, on one machine or a Ray cluster."""

from reidrt.bulk.plan import make_plan
from reidrt.bulk.writers import is_embeddings_file, writer_for
