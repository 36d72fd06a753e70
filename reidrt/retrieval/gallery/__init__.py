"""Who has been seen: the Gallery, the store under it, and its file."""
