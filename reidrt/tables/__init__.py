"""Files of tracks and detections."""

from reidrt.tables.detections import Detections, TableOptions, as_detections, is_tracks_file, write_with_ids
from reidrt.tables.track_ids import track_keys
from reidrt.tables.tracks import read_tracks, tracked_frames
