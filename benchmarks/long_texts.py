"""What reading in pieces gives on whole imdb reviews: `python -m benchmarks.long_texts`."""

from statistics import fmean

import ctc
from benchmarks.user_data import a_class, print_row, sample_of

SEEDS, SHOTS = (0, 1, 2), 250
# Tokens a piece, and pieces.
READINGS = ((128, 1), (128, 4), (256, 1), (256, 4))


def reviews(part):
    return sample_of("imdb", ("negative", "positive"), part)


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
