"""Tasks: where their rows come from, how they are split, and how they become tokens."""
