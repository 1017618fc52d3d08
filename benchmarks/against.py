"""Whole commands against another checkout's: `python -m benchmarks.against CHECKOUT [start] [learn] [run]`."""

import json
import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.processes import HERE, measured
from benchmarks.user_data import print_row

ROUNDS = 5


def show(title, then, now):
    print_row(title, f"{then:.2f}", f"{now:.2f}", f"{now / then:.2f}")


def start(other, folder):
    """Both answer from one model, which the other checkout has learned."""
    measured("learn", model := folder / "model", HERE / "examples/tickets.csv", checkout=other)
    measured("export", model, folder / "export", "--int8")
    for name, own in {"`predict` on a model": model, "`predict` on an int8 export": folder / "export"}.items():
        turns = [(other, model), (HERE, own)] * ROUNDS
        times = [measured("predict", each, checkout=code, given="I was charged twice\n") for code, each in turns]
        show(name, *(median(each.first_seconds for each in times[side::2]) for side in (0, 1)))
    times = [measured("info", model, checkout=code) for code in [other, HERE] * ROUNDS]
    show("`info`", *(median(each.seconds for each in times[side::2]) for side in (0, 1)))


def learn(other, folder):
    data, times = Path(os.environ["CTC_DATA_DIR"], "user/banking77"), []
    for number, code in enumerate((other, HERE)):
        times.append(measured("learn", folder / f"{number}", data / "train.csv", checkout=code).seconds)
        print(
            json.loads(measured("eval", folder / f"{number}", data / "test.csv", "--json", checkout=code).out)[
                "accuracy"
            ]
        )
    show("`learn` on banking77", *times)


def run(other, folder):
    command = "run", "--method", "infocomp", "--backbone", "bert-base-uncased", "--json"
    found = [measured(*command, checkout=code) for code in (other, HERE)]
    print(*(json.loads(each.out)["scores"][-1] for each in found))
    show("The README's first command", *(each.seconds for each in found))


if __name__ == "__main__":
    parts = {"start": start, "learn": learn, "run": run}
    print_row("Seconds", "The other", "This one", "Ratio")
    for part in sys.argv[2:] or parts:
        with TemporaryDirectory() as temporary:
            parts[part](Path(sys.argv[1]).resolve(), Path(temporary))
