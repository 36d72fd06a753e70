"""`python -m reidrt.demo`, the same as `reidrt demo`."""

import sys

from reidrt.cli.app import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
