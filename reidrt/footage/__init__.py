"""Videos, folders of frames, and cameras with their segments."""

from reidrt.footage.cameras import Camera, Cameras, open_cameras, start_after, summary_of
from reidrt.footage.clock import Clock, OutageWatch, Start
from reidrt.footage.frame_folder import Unreadable
from reidrt.footage.grouping import DRAWN_SUFFIX, PathLike, Videos
from reidrt.footage.opening import Footage, open_footage
from reidrt.footage.segments import Segment, digest_of
from reidrt.footage.video import Video
