"""Reading what a model file holds, one module a format. Nothing here runs a network."""
