"""A model over HTTP. It needs the `serve` extra."""
