"""From what the user named to a running, checked network."""
