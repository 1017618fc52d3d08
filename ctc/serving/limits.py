"""The bounds that keep a server's memory flat. docs/serving.md states them."""

BODY_BYTES = 2 * 2**20
REQUEST_TEXTS = 256
BODY_SECONDS = 30
# Requests being read or answered at once.
OPEN_REQUESTS = 512
# What may wait for the backbone, and what it takes on in one go.
QUEUE_TEXTS = 2048
QUEUE_CHARACTERS = 32 * 2**20
BATCH_TEXTS = 256
