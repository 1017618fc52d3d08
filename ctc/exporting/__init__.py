"""A model as a folder that answers without torch."""
