"""reidrt's own CPU engine, for OSNet and networks like it. docs/development.md describes it."""

from reidrt.backends.native.backend import Native
