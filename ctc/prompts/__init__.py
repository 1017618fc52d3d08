"""The prompt bank, and where a new prompt starts."""
