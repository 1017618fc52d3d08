"""Linear heads: how they score, and how they are fitted without gradient steps."""
