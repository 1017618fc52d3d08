"""The one training loop, and what a method is given to run it."""
