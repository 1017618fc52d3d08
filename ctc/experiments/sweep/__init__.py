"""Grids of runs, on this machine or on Ray."""
