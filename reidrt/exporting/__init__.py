"""From a source to a checked file in its place."""
