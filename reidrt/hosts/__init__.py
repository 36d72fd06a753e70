"""What lets other people's trackers call reidrt. Nothing here imports a tracker."""

from reidrt.hosts.stream import StreamEmbedder
from reidrt.hosts.torchreid import FeatureExtractor

__all__ = ["FeatureExtractor", "StreamEmbedder"]
