"""Post-training INT8: choosing the layers, and handing them to each format's own quantiser."""
