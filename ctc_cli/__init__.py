"""The `ctc` command: flags in, rich out. Commands import the library when they run, so `--help` is quick."""
