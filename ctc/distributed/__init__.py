"""Work on a Ray cluster. Ray places it, and does it again if a worker dies."""
