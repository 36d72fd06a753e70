"""`python -m reidrt COMMAND`."""

from reidrt.cli import main

if __name__ == "__main__":
    main()
