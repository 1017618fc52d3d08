"""Users' files and Python objects, as streams of text cells, and then as labelled examples."""
