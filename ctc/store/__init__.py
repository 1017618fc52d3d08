"""Models on disk. docs/format.md describes the format."""
