"""The command line. Only this package prints."""

import sys


def main(arguments: list[str] | None = None) -> None:
    """Run the `reidrt` command, or say in plain words why OpenCV keeps it from starting."""
    try:
        from reidrt import _opencv
    except ImportError as error:
        sys.stderr.write(f"Error: {error}\n")
        sys.exit(2)
    from reidrt.cli.app import run

    run(sys.argv[1:] if arguments is None else arguments)
