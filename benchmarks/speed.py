"""Accuracy against speed for ctc's options and two peers: `python -m benchmarks.speed [banking77] [clinc150] [tone]`.

It needs model2vec[distill,train] and fasttext-wheel. Time it on a quiet machine.
"""

import gc
import re
import sys
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import fasttext
import numpy as np
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

import ctc
from benchmarks.effort import SETS
from benchmarks.user_data import banking77, clinc150, print_row, read, shuffled
from ctc.api.predictors import as_predictor
from ctc.events import Notice, ignore
from ctc.prediction.answers import options_of
from ctc.prediction.streaming import Asking, predictions
from ctc.spec import DEFAULT_BACKBONE

ROUNDS, SINGLES = 3, 100


def answering(model, **options):
    """As `ctc.predict`, with an export loaded only once."""
    predictor, asking = as_predictor(model, ignore), Asking("task", None, options_of(**options), ctc.Reading())
    return lambda texts: [*predictions(predictor, texts, asking, ignore)]


def labelling(model, **options):
    answers = answering(model, **options)
    return lambda texts: [each.label for each in answers(texts)]


def fast_text(rows, folder):
    """With the best of four settings on a tenth of the rows."""

    def spaced(text):
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    def trained(part, settings):
        (folder / "rows.txt").write_text("".join(f"__label__{label} {spaced(text)}\n" for text, label in part))
        model = fasttext.train_supervised(
            str(folder / "rows.txt"), epoch=50, bucket=200_000, thread=2, verbose=0, **settings
        )
        return lambda texts: [own[0].removeprefix("__label__") for own in model.predict([*map(spaced, texts)])[0]]

    rows, tenth = shuffled(rows, 0), len(rows) // 10
    choices = [{"lr": rate, "wordNgrams": words} for rate, words in product((0.3, 1.0), (1, 2))]
    return trained(rows, max(choices, key=lambda each: accuracy(trained(rows[tenth:], each), rows[:tenth])))


def accuracy(label, rows):
    return 100 * fmean(str(given) == own for given, (_, own) in zip(label([t for t, _ in rows]), rows, strict=True))


def timed(work):
    # Each library's threads spin for a moment after its last call.
    sleep(0.3)
    started, result = perf_counter(), work()
    return perf_counter() - started, result


def one_by_one(label, texts):
    return [label([text]) for text in texts]


def compare(name, data, folder, static):
    (train, test), saved = data(), folder / name
    test = shuffled(test, 0)
    ctc.learn(saved, train, name="task", on_event=ignore)
    model, ways = ctc.load(saved), {}
    sizes = [ctc.export(model, folder / f"{name}-{int8}", int8=int8).bytes / 1e6 for int8 in (False, True)]
    print(f"MB: {ctc.info(model).tasks[0].bytes / 1e6:.1f} for the task, and {sizes} for the exports")
    for title, each in {
        "ctc": model,
        "export": folder / f"{name}-False",
        "int8 export": folder / f"{name}-True",
    }.items():
        ways[title] = labelling(each)
        ways |= {} if title == "export" else {f"{title}, cascade": labelling(each, cascade=True)}
    ways["ctc, static"] = labelling(
        ctc.learn(ctc.new_model({"backbone": static}), train, name="task", on_event=ignore)[0]
    )
    peer = StaticModelForClassification.from_pretrained(static).fit(*map(list, zip(*train, strict=True)))
    ways |= {"model2vec": peer.to_pipeline().predict, "fastText": fast_text(train, folder)}
    # Or each full collection would walk through torch, which an export and the peers do without.
    gc.freeze()
    rounds = [[timed(partial(accuracy, label, test)) for label in ways.values()] for _ in range(ROUNDS)]
    print_row(name, "Accuracy", "Texts a second", "ms for one text")
    for (title, label), own in zip(ways.items(), zip(*rounds, strict=True), strict=True):
        single = timed(partial(one_by_one, label, [text for text, _ in test[:SINGLES]]))[0]
        rate = len(test) / median(seconds for seconds, _ in own)
        print_row(title, f"{own[0][1]:.2f}", f"{rate:,.0f}", f"{1000 * single / SINGLES:.2f}")
    trust(model, test)


def trust(model, test):
    """Whether the cascade's probabilities hold, and it flags CLINC150's texts that are out of scope."""
    foreign = [text for text, _ in read("clinc150/data_full.json", sheet="oos_test")]
    print_row("Cascade", "By tokens, %", "Calibration error", "Own texts flagged, %", "Foreign texts flagged, %")
    for cascade in (False, True):
        own, others = map(answering(model, cascade=cascade, flag_below=0.05), ([text for text, _ in test], foreign))
        gaps = [e.probabilities[e.label] - (e.label == label) for e, (_, label) in zip(own, test, strict=True)]
        tenths = [min(int(10 * each.probabilities[each.label]), 9) for each in own]
        error = 100 * float(np.abs(np.bincount(tenths, gaps)).sum()) / len(own)
        flagged = (100 * fmean(each.flagged for each in found) for found in (own, others))
        print_row(cascade, 100 * fmean(each.by_tokens for each in own), error, *flagged)


def tone():
    train, test = SETS["sst2"](0)
    model = ctc.learn(ctc.new_model(), train, name="sst2", on_event=ignore)[0]
    for cascade in (False, True):
        found = ctc.evaluate(model, test, cascade=cascade, on_event=lambda e: isinstance(e, Notice) and print(e.text))
        print(found, found.by_tokens)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        wanted, sets = sys.argv[1:] or ["banking77", "clinc150", "tone"], {"banking77": banking77, "clinc150": clinc150}
        if sets.keys() & wanted:
            distill(DEFAULT_BACKBONE, pca_dims=256).save_pretrained(distilled := f"{temporary}/static")
        for part in wanted:
            compare(part, sets[part], Path(temporary), distilled) if part in sets else tone()
