"""For use inside other people's trackers. Nothing here imports one."""

from reidrt.tracking.stream import StreamEmbedder
from reidrt.tracking.torchreid import FeatureExtractor

__all__ = ["FeatureExtractor", "StreamEmbedder"]
