"""Running a network: what a file holds, the back ends, the scheduler and the self-check."""

import os

# Both runtimes report usage unless told otherwise, and read these switches only while being imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
