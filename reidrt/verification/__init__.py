"""Is a model right, does it agree with another, and what is in it."""
