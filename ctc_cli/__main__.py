"""The command as a process of its own."""

import gc
import os


def run() -> None:
    # Importing torch makes millions of objects. Looking for garbage among them, then and at the exit, takes seconds.
    gc.set_threshold(200_000)
    # Ray's core would write of its own affairs to stderr.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    from ctc_cli.app import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
