"""What lets other people's trackers call reidrt. Nothing here imports a tracker."""

from reidrt.integrations.stream import StreamEmbedder
from reidrt.integrations.torchreid import FeatureExtractor
