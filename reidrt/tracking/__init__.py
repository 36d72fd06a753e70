"""For use inside other people's trackers. Nothing here imports one."""

from reidrt.tracking.linker import Linker
from reidrt.tracking.linking import LinkResult, link
from reidrt.tracking.stream import StreamEmbedder
from reidrt.tracking.torchreid import FeatureExtractor

__all__ = ["FeatureExtractor", "LinkResult", "Linker", "StreamEmbedder", "link"]
