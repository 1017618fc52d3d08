"""A model: its plan, how it learns a task, and how it answers."""
