"""ctc beside TF-IDF and a logistic head on the same embeddings: `python -m benchmarks.accuracy [PART…]`."""

import random
import sys
from functools import cache
from statistics import fmean
from time import perf_counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import normalize

import ctc
from benchmarks.user_data import a_class, banking77, clinc150, dealt, print_row, read, shuffled
from ctc.encoder.features import sentence_vectors
from ctc.events import ignore

FEW_ROWS, FOLDS = 350, 3
# The baselines' inverse penalty. scikit-learn's default of 1 is far too stiff for rows of unit length.
C = 10


def folded(file, **reading):
    folds = dealt(read(file, **reading), FOLDS, 0)
    return [([row for other in folds if other is not fold for row in other], fold) for fold in folds]


# For each set, its pairs of training and test rows.
SETS = {
    "promise_nfr": lambda: folded("promise_nfr/promise_nfr.csv", label="class"),
    "requirements_es": lambda: folded("requirements_es/New%20Spanish%20Academic%20Dataset.csv"),
    "nusax_id": lambda: [(read("nusax_id/train.csv"), read("nusax_id/test.csv"))],
    "amazon_cells": lambda: folded("review_sentences/amazon_cells_labelled.txt"),
    "imdb": lambda: folded("review_sentences/imdb_labelled.txt"),
    "yelp": lambda: folded("review_sentences/yelp_labelled.txt"),
    "banking77": lambda: [banking77()],
    "clinc150": lambda: [clinc150()],
}
blank = cache(ctc.new_model)
embeddings = {}


def ours(train, texts):
    return [each.label for each in ctc.predict(ctc.learn(blank(), train, name="task")[0], texts, task="task")]


def tf_idf(train, texts):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, dtype=np.float32)
    model = make_pipeline(make_union(words, characters), LogisticRegression(C=C, class_weight="balanced", max_iter=300))
    return model.fit(*zip(*train, strict=True)).predict(texts)


def logistic(train, texts):
    def embedded(some):
        network, new = blank().network, sorted({*some} - embeddings.keys())
        if new:
            vectors = sentence_vectors(network, network.depth, [(text,) for text in new], 256, "", ignore)
            embeddings.update(zip(new, vectors.numpy(), strict=True))
        return normalize([embeddings[text] for text in some])

    own, labels = zip(*train, strict=True)
    model = LogisticRegression(C=C, class_weight="balanced", max_iter=300)
    return model.fit(embedded(own), labels).predict(embedded(texts))


def compare(name):
    """Macro-F1 over all folds' test rows, at 350 rows and at full size."""
    pairs = SETS[name]()
    truth, whole = [label for _, test in pairs for _, label in test], len(pairs[0][0])
    for size in sorted({min(FEW_ROWS, whole), whole}):
        scores = []
        for learner in (ours, tf_idf, logistic):
            given = [learner(shuffled(train, 0)[:size], [text for text, _ in test]) for train, test in pairs]
            scores.append(100 * float(f1_score(truth, np.concatenate(given), average="macro")))
        print_row(name, size, *scores, f"{scores[0] - scores[1]:+.1f}")


def few_shot():
    train, test = banking77()
    models = (ctc.learn(blank(), a_class(train, 10, seed), name="task")[0] for seed in range(3))
    print("banking77 at 10 a class:", *(f"{ctc.evaluate(model, test).accuracy:.1f}" for model in models))


def multi_label():
    started = perf_counter()
    model, _ = ctc.learn(blank(), read("goemotions/train.tsv", label="2"), name="task")
    scored = ctc.evaluate(model, read("goemotions/test.tsv", label="2"))
    print(f"GoEmotions: {scored}, in {perf_counter() - started:.0f} s")


def out_of_scope():
    train, test = clinc150()
    model, _ = ctc.learn(blank(), a_class(train, 30, 0), name="task")
    foreign = read("clinc150/data_full.json", sheet="oos_test")
    for name, rows in (("out of scope", foreign), ("in scope", test)):
        given = [*ctc.predict(model, [text for text, _ in rows], task="task", flag_below=0.05)]
        print(f"CLINC150 at 30 a class, {name}: {100 * fmean(each.flagged for each in given):.1f}% flagged")
    sure = fmean(each.probabilities[each.label] for each in given)
    right = fmean(each.label == label for each, (_, label) in zip(given, test, strict=True))
    print(f"Its mean top probability is {100 * sure:.1f}, and its accuracy {100 * right:.1f}")


def mislabelled():
    rows, rng = banking77()[0], random.Random(0)
    labels, swapped = sorted({label for _, label in rows}), {*rng.sample(range(len(rows)), len(rows) // 20)}
    for index in sorted(swapped):
        rows[index] = (rows[index][0], rng.choice([label for label in labels if label != rows[index][1]]))
    first = ctc.review(ctc.learn(blank(), rows, name="task")[0], rows)[: len(swapped)]
    print(f"review: {100 * fmean(each.index in swapped for each in first):.1f}% of the first 5% were swapped")


OTHERS = {part.__name__: part for part in (few_shot, multi_label, out_of_scope, mislabelled)}

if __name__ == "__main__":
    print_row("Set", "Rows", "ctc", "TF-IDF", "Logistic head", "Lead over TF-IDF")
    for part in sys.argv[1:] or [*SETS, *OTHERS]:
        compare(part) if part in SETS else OTHERS[part]()
