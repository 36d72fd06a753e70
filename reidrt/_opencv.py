"""Importing OpenCV, with the remedy for the way that it usually fails on a server."""

try:
    import cv2  # noqa: F401
except ImportError as error:
    if not any(name in str(error) for name in ("libGL", "libglib", "libgthread", "libxcb", "libX")):
        raise
    raise ImportError(
        f"OpenCV needs a system library that this machine lacks ({error}). "
        "On Debian and Ubuntu, run: apt install libgl1 libglib2.0-0. On Fedora: dnf install mesa-libGL glib2. "
        "Without root, run this after every install, since other packages bring the desktop build back: "
        "pip uninstall -y opencv-python && pip install --force-reinstall --no-deps opencv-python-headless"
    ) from None
