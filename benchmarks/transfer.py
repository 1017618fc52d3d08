"""What a large task gives a small one in `ctc learn`: `python -m benchmarks.transfer`."""

from statistics import fmean

import ctc
from benchmarks.user_data import a_class, banking77, print_row, read, shuffled

SITES = ("amazon_cells", "imdb", "yelp")
SEEDS, SHOTS = (0, 1, 2), 8


def scores(model, pool, test):
    """The mean accuracy of small tasks that are drawn from the pool, and how many of them borrowed a prompt."""
    reports = [ctc.learn(model, a_class(pool, SHOTS, seed), name="small", test=test)[1] for seed in SEEDS]
    return fmean(each.test.accuracy for each in reports), sum(each.helped_by is not None for each in reports)


def main():
    reviews = {site: shuffled(read(f"review_sentences/{site}_labelled.txt"), 0) for site in SITES}
    small = {site: (rows[:500], rows[500:]) for site, rows in reviews.items()}
    intents = sorted({label for _, label in banking77()[1]})[-10:]
    small["10 banking intents"] = tuple([row for row in rows if row[1] in intents] for rows in banking77())
    small["nusax_id"] = read("nusax_id/train.csv"), read("nusax_id/test.csv")
    blank = ctc.new_model()
    alone = {name: scores(blank, *rows)[0] for name, rows in small.items()}
    print_row("Large task", "Small task", "Alone", "After it", "Gain", "Draws that borrowed")
    for site in SITES:
        large = ctc.learn(blank, reviews[site], name=site)[0]
        for name in (name for name in small if name != site):
            after, loans = scores(large, *small[name])
            print_row(site, name, alone[name], after, after - alone[name], loans)


if __name__ == "__main__":
    main()
