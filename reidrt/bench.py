"""`python -m reidrt.bench`, the same as `reidrt bench`."""

import sys

from reidrt.cli import main

if __name__ == "__main__":
    main(["bench", *sys.argv[1:]])
