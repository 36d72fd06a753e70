"""`python -m reidrt COMMAND`."""

from reidrt.cli.app import main

if __name__ == "__main__":
    main()
