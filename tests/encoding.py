"""Count what the encoder reads."""

from contextlib import contextmanager
from unittest import mock

from ctc.encoder import corpus, features


@contextmanager
def counting():
    """How many texts went through the `lower` layers, and how many through the `upper` ones."""
    counts, lower, upper = {"lower": 0, "upper": 0}, corpus._lower_layers, features.read_out

    def counted_lower(network, own, texts):
        counts["lower"] += len(texts)
        return lower(network, own, texts)

    def counted_upper(network, states, layout, prompt):
        counts["upper"] += len(layout.readouts)
        return upper(network, states, layout, prompt)

    with (
        mock.patch.object(corpus, "_lower_layers", counted_lower),
        mock.patch.object(features, "read_out", counted_upper),
    ):
        yield counts
