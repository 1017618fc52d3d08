"""Finished runs as tables, tests and plots."""
