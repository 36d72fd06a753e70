"""`python -m reidrt.demo`, the same as `reidrt demo`."""

import sys

from reidrt.cli import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
