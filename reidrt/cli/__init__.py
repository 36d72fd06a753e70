"""The command line. Only this package prints."""

import atexit
import gc
import sys


def main(arguments: list[str] | None = None) -> None:
    """Run the `reidrt` command, or say in plain words why OpenCV keeps it from starting."""
    try:
        from reidrt import _opencv
    except ImportError as error:
        sys.stderr.write(f"Error: {error}\n")
        sys.exit(2)
    from reidrt.cli.app import run

    atexit.register(gc.freeze)  # Python would spend a third of a second on collecting the libraries' objects.
    run(sys.argv[1:] if arguments is None else arguments)
