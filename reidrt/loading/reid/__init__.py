"""What only a ReID model needs: its preprocessing, the proof of its embeddings, its self-check and its `info`."""

from reidrt.loading.reid.loaded import ModelInfo
from reidrt.loading.reid.pipeline import load, open_network
from reidrt.loading.reid.preprocessing import choose_preprocessing, own_preprocessing
from reidrt.loading.reid.scaling import embed_under_each, in_both_color_orders
from reidrt.loading.reid.task import REID
