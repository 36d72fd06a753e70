"""Importing OpenCV, with the remedy for the way that it usually fails on a server."""

try:
    import cv2  # noqa: F401
except ImportError as error:
    if not any(name in str(error) for name in ("libGL", "libglib", "libgthread", "libxcb", "libX")):
        raise
    raise ImportError(
        f"OpenCV needs a desktop library that this machine lacks ({error}). Use its headless build: "
        "pip uninstall -y opencv-python && pip install --force-reinstall opencv-python-headless. "
        "Or on Debian and Ubuntu: apt install libgl1 libglib2.0-0."
    ) from None
