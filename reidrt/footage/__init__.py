"""Videos and folders of frames."""

from reidrt.footage.frame_folder import Unreadable
from reidrt.footage.opening import Footage, open_footage, require_recording
from reidrt.footage.video import Video
