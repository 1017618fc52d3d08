"""Tell a text's task from the text, by statistics of each task's inputs."""
