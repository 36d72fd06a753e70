"""Files of tracks and detections."""

from reidrt.tables.detections import (
    Detections,
    TableOptions,
    as_detections,
    is_tracks_file,
    read_detections,
    write_with_ids,
)
from reidrt.tables.track_ids import track_key
