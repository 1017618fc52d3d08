"""What reading in pieces gives on whole imdb reviews: `python -m benchmarks.long_texts`."""

import os
from pathlib import Path
from statistics import fmean

import pyarrow.parquet

import ctc
from benchmarks.user_data import a_class, print_row

SEEDS, SHOTS = (0, 1, 2), 250
# Tokens a piece, and pieces.
READINGS = ((128, 1), (128, 4), (256, 1), (256, 4))


def reviews(part):
    rows = pyarrow.parquet.read_table(Path(os.environ["CTC_DATA_DIR"], "benchmark", "imdb", f"{part}.parquet"))
    return [(row["text"], ("negative", "positive")[row["label"]]) for row in rows.to_pylist()]


def main():
    pool, blank = reviews("train") + reviews("test"), ctc.new_model()
    drawn = [a_class(pool, SHOTS, seed) for seed in SEEDS]
    splits = [(train, [row for row in pool if row not in train]) for train in drawn]
    print_row("Tokens", "Pieces", "Cut, %", "Accuracy", "By draw", "Seconds")
    for length, pieces in READINGS:
        settings = {"max_length": length, "pieces": pieces}
        reports = [ctc.learn(blank, train, name="imdb", test=test, settings=settings)[1] for train, test in splits]
        scores = [each.test.accuracy for each in reports]
        cut, seconds = fmean(each.cut for each in reports), fmean(each.seconds for each in reports)
        print_row(length, pieces, cut, fmean(scores), ", ".join(f"{score:.1f}" for score in scores), round(seconds))


if __name__ == "__main__":
    main()
