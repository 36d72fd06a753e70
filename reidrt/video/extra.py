"""The packages of the `video` extra."""

from reidrt.libraries import Library

TRACKERS = Library("Roboflow's trackers package", "video", ("trackers",))
SUPERVISION = Library("Roboflow's supervision package", "video", ("supervision",))
JINJA = Library("Jinja", "video", ("jinja2",))


def require_extra() -> None:
    """Raise BackendUnavailableError now, and not after an hour of detecting."""
    for library in (TRACKERS, SUPERVISION, JINJA):
        library.require_installed()
