"""Time and memory with many rows, classes and workers: `python -m benchmarks.scale [rows] [classes] [workers]`.

The rows are made up. Each has two of its class's five words, among six of any.
"""

import json
import random
import sys
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas

import ctc
from benchmarks.processes import measured
from benchmarks.user_data import print_row
from ctc.data.legibility import find_tokenizer
from ctc.events import ignore
from ctc.spec import DEFAULT_BACKBONE

TWO_LAYERS = "google/bert_uncased_L-2_H-128_A-2"


def write_rows(path, rows, classes, seed=0):
    vocabulary = find_tokenizer(DEFAULT_BACKBONE).get_vocab()
    words = [word for word in sorted(vocabulary, key=vocabulary.get) if word.isascii() and word.isalpha()][26:]
    own = [random.Random(label).sample(words[1000:], 5) for label in range(classes)]
    rng, zipf = random.Random(seed), [*accumulate(1 / rank for rank in range(1, len(words) + 1))]
    with path.open("w", encoding="utf-8") as file:
        file.write("text,label\n")
        for row in range(rows):
            text = rng.sample([*rng.sample(own[row % classes], 2), *rng.choices(words, cum_weights=zipf, k=6)], 8)
            file.write(f"{' '.join(text)},c{row % classes}\n")
    return path


def learn(title, model, file, *flags):
    found = measured("learn", model, file, "--name", "task", "--json", *flags)
    print_row(title, f"{found.seconds:.0f}", f"{found.megabytes:,}", json.loads(found.out)["held_out"]["accuracy"])


def many_rows(folder, sizes=(100_000, 1_000_000)):
    print_row("On the two-layer BERT, in 50 classes", "Seconds", "MB", "Held-out accuracy")
    for rows in sizes:
        file, model = write_rows(folder / "rows.csv", rows, 50), folder / f"rows-{rows}"
        learn(f"Learn {rows:,} rows", model, file, "--backbone", TWO_LAYERS)


def many_classes(folder):
    print_row("On MiniLM", "Seconds", "MB", "Held-out accuracy")
    measured("learn", folder / "1000", write_rows(folder / "first.csv", 3000, 1000, seed=1), "--name", "task")
    learn(
        "An update of 50,000 rows in 1,000 classes",
        folder / "1000",
        write_rows(folder / "a.csv", 50_000, 1000),
        "--update",
    )
    for classes in (100, 10_000):
        learn(
            f"{classes:,} classes of 10 rows",
            folder / f"{classes}",
            write_rows(folder / "a.csv", 10 * classes, classes),
        )
        model, texts = ctc.load(folder / f"{classes}"), write_rows(folder / "texts.csv", 3000, classes, seed=2)
        next(ctc.predict(model, ["warm up"], on_event=ignore))
        started, count = perf_counter(), sum(1 for _ in ctc.predict(model, texts, on_event=ignore))
        print(f"It answers {count / (perf_counter() - started):.0f} texts a second.", flush=True)


def many_workers(folder, shards=8):
    """A worker's rate is that between its shards' ends, which leaves out the start of Ray and of the model."""
    ctc.learn(model := folder / "model", write_rows(folder / "a.csv", 1000, 50), name="task", on_event=ignore)
    (inputs := folder / "inputs").mkdir()
    for number in range(shards):
        write_rows(inputs / f"{number}.csv", 2048, 50, seed=number + 1)
    alone = pandas.concat(ctc.predict_frame(model, pandas.read_csv(file)) for file in sorted(inputs.iterdir()))
    print_row("Workers of one thread", "Seconds in all", "Texts a second, once started", "Largest difference")
    for workers in (1, 2):
        started, out = perf_counter(), folder / f"out-{workers}"
        ctc.predict_files(model, inputs, out, workers=workers, on_event=ignore)
        seconds, ends = perf_counter() - started, sorted(path.stat().st_mtime for path in out.glob("*.parquet"))
        rate = 2048 * (shards - workers) / ((sum(ends[-workers:]) - sum(ends[:workers])) / workers)
        gap = abs(pandas.read_parquet(out).probability.to_numpy() - alone.probability.to_numpy()).max()
        print_row(workers, f"{seconds:.0f}", f"{rate:.0f}", f"{gap:.0e}")


PARTS = {"rows": many_rows, "classes": many_classes, "workers": many_workers}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as temporary:
            PARTS[part](Path(temporary))
