"""A plug-in for ctc. pyproject.toml names its three parts."""
