"""The one training loop, and the objective that the prompt methods share."""
