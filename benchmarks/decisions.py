"""Calibration, rates, abstention, order, explanations and review: `python -m benchmarks.decisions [PART…] [valid]`.

With `valid`, other training rows stand in for the test files, so that those figures may choose settings.
`CTC_EFFORT=quick` trains no prompt, and is several times as fast.
"""

import os
import random
import re
import sys
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure

import ctc
from benchmarks.effort import STARS, blank
from benchmarks.user_data import a_class, banking77, clinc150, print_row, sample_of, shuffled
from ctc.encoder.features import corpus_features
from ctc.events import ignore

EFFORT = os.environ.get("CTC_EFFORT", "usual")
SEEDS, DRAWS, WEEK = range(3), range(10), 300
LABELS = {"sst2": ("negative", "positive"), "ag": ("world", "sports", "business", "science"), "yelp": STARS}


def remembering():
    """`corpus_features`, which encodes a text under no prompt only once. The draws share most of their texts."""
    known = {}

    def features(network, corpus, prompt, **how):
        if prompt is not None or corpus.per_row > 1:
            return corpus_features(network, corpus, prompt, **how)
        ids = corpus.tokens[0].numpy()
        keys = [ids[start : start + size].tobytes() for start, size in zip(corpus.starts, corpus.lengths, strict=True)]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            found = corpus_features(network, corpus, None, rows=np.array(new))
            known.update(zip((keys[row] for row in new), found, strict=True))
        return torch.stack([known[key] for key in keys])

    return features


@cache
def data(name, valid):
    """Rows to draw from, and rows to score on."""
    whole = {"banking77": banking77, "clinc150": clinc150}.get(name)
    train, test = whole() if whole else (sample_of(name, LABELS[name], part) for part in ("train", "test"))
    train = shuffled([*dict(train).items()], 0)
    cut = min(len(train) // 3, 3000)
    return (train[cut:], train[:cut]) if valid else (train, test)


def learned(rows, seed, model=None, **more):
    how = {"name": "task", "update": model is not None, "settings": {"seed": seed, "effort": EFFORT}}
    return ctc.learn(model or blank(), rows, on_event=ignore, force=True, **how, **more)[0]


def answers(model, rows, **options):
    return [*ctc.predict(model, [text for text, _ in rows], task="task", on_event=ignore, **options)]


def accuracy(found, rows):
    return 100 * fmean(each.label == label for each, (_, label) in zip(found, rows, strict=True))


def with_share(rows, label, share, size, seed):
    """At most `size` rows, in which the label has this share, and the others are all called `other`."""
    own, others = ([row for row in shuffled(rows, seed) if (row[1] == label) == side] for side in (True, False))
    size = int(min(size, len(own) / share, len(others) / (1 - share)))
    rest = [(text, "negative" if label == "positive" else "other") for text, _ in others]
    return shuffled(own[: round(share * size)] + rest[: size - round(share * size)], seed)


def uneven(valid):
    print_row("Set", "Learned", "Seed", "Mean probability", "Flagged, %", "Recall")
    for name, label in (("sst2", "positive"), ("ag", "business")):
        for seed in SEEDS:
            train, test = (with_share(part, label, 0.05, 1000, seed) for part in data(name, valid))
            grown = learned(train[:200], seed)
            for start in range(200, len(train), 200):
                grown = learned(train[start : start + 200], seed, grown)
            for way, model in (("at once", learned(train, seed)), ("in five parts", grown)):
                found = answers(model, test)
                recall = fmean(each.label == label for each, row in zip(found, test, strict=True) if row[1] == label)
                mean, flagged = fmean(e.probabilities[label] for e in found), fmean(e.label == label for e in found)
                print_row(name, way, seed, f"{mean:.3f}", 100 * flagged, 100 * recall)


def rates(valid):
    print_row("Set", "Seed", "Texts", "Estimate", "Accuracy as learned", "with auto", "with the rate")
    for name, label in (("sst2", "positive"), ("ag", "business")):
        for seed in SEEDS:
            train, test = data(name, valid)
            # The test file has too few rows of the other label, so it is filled with training rows that go unlearned.
            model = learned(taken := with_share(train, label, 0.5, 600, seed), seed)
            texts = {text for text, _ in taken}
            used = with_share([*test, *(row for row in train if row[0] not in texts)], label, 0.05, 1000, seed)
            found = [answers(model, used, rates=each) for each in (None, "auto", {label: 0.05})]
            estimate = fmean(each.probabilities[label] for each in found[1])
            print_row(name, seed, len(used), f"{estimate:.3f}", *(accuracy(each, used) for each in found))


ASKED = (("banking77", (0.95, 0.99), 20), ("clinc150", (0.95, 0.99), 20), ("sst2", (0.9,), 300))


def abstention(valid, asked=ASKED):
    print_row("Set", "When", "Asked", "Draws that meet it", "Accuracy", "Lowest", "Answered", "In hindsight")
    curves = {}
    for name, bounds, size in asked:
        (pool, test), scores = data(name, valid), {}
        for seed in DRAWS:
            model = learned(first := a_class(pool, size, seed), seed)
            rest, week = shuffled(sorted({*pool} - {*first}), seed), WEEK // (2 if name == "sst2" else 1)
            for when in ("at first", "after four weeks"):
                for start in range(0, 4 * week, week) if when != "at first" else ():
                    model = learned(rest[start : start + week], seed, model)
                for bound in bounds:
                    scores.setdefault((when, bound), []).append(
                        ctc.evaluate(model, test, min_accuracy=bound, on_event=ignore)
                    )
        for (when, bound), found in scores.items():
            right = [each.vouched.accuracy for each in found if each.vouched.answered]
            met = len(DRAWS) - sum(each < 100 * bound - 0.5 for each in right)
            best = (max((p.answered for p in each.coverage if p.accuracy >= 100 * bound), default=0) for each in found)
            answered = fmean(each.vouched.answered for each in found)
            print_row(
                name, when, str(bound), met, fmean(right or [0.0]), min(right, default=0.0), answered, fmean(best)
            )
        curves[name] = [scores["at first", bound][0] for bound in bounds]
    if not valid:
        draw(curves)


def draw(curves):
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, found in curves.items():
        (line,) = axes.plot(
            *zip(*((each.answered, each.accuracy) for each in found[0].coverage), strict=True), label=name
        )
        for each in (each.vouched for each in found if each.vouched.answered):
            axes.plot(each.answered, each.accuracy, "o", color=line.get_color())
    axes.set(xlabel="Answered, %, from the surest", ylabel="Accuracy of those, %", xlim=(20, 101))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/classifier/coverage.png", dpi=110)


def order(valid):
    print_row("Seed", "Answer", "Accuracy", "Misses of two or more, %", "Mean absolute error")
    train, test = data("yelp", valid)
    for seed in SEEDS:
        found = answers(learned(shuffled(train, seed)[:400], seed, ordered=STARS), test[:1000])
        for way, label in (("likeliest", lambda e: max(STARS, key=e.probabilities.get)), ("median", lambda e: e.label)):
            gaps = [abs(STARS.index(label(e)) - STARS.index(row[1])) for e, row in zip(found, test, strict=False)]
            print_row(
                seed, way, 100 * fmean(g == 0 for g in gaps), 100 * fmean(g > 1 for g in gaps), f"{fmean(gaps):.2f}"
            )


def explanations(valid):
    print_row("Set", "Seed", "Fall without the top 3 words", "Without 3 at random")
    for name, size in (("banking77", 20), ("sst2", 300), ("ag", 50)):
        for seed in SEEDS:
            train, test = data(name, valid)
            model, draws = learned(a_class(train, size, seed), seed), random.Random(seed)
            found = answers(model, shuffled([row for row in test if len(row[0].split()) > 5], seed)[:60], explain=True)

            def fall(pick, model=model, found=found):
                def without(each):
                    words = "|".join(map(re.escape, pick(each))) or "$^"
                    return re.sub(rf"(?i)(?<![\w'])({words})(?![\w'])", "", each.texts[0]), None

                pairs = zip(found, answers(model, [*map(without, found)]), strict=True)
                return f"{fmean(old.probabilities[old.label] - new.probabilities[old.label] for old, new in pairs):.3f}"

            top = fall(lambda each: [word for word, _ in each.because[:3]])
            chance = fall(
                lambda each, d=draws: d.sample(sorted({*re.findall(r"\w+(?:'\w+)*", each.texts[0].lower())}), 3)
            )
            print_row(name, seed, top, chance)


def picking(valid, name="banking77"):
    print_row("Picked", "Seed", *(f"{count} labels" for count in range(0, 201, 50)))
    pool, test = data(name, valid)
    for way in ("at random", "by review"):
        for seed in SEEDS:
            waiting, model = shuffled(pool, seed)[:3000], learned(None, seed, labels=sorted({row[1] for row in pool}))
            scores = [accuracy(answers(model, test), test)]
            for _ in range(4):
                ranked = ctc.review(model, [text for text, _ in waiting], on_event=ignore) if way == "by review" else ()
                waiting = [waiting[each.index] for each in ranked] or waiting
                model, waiting = learned(waiting[:50], seed, model), waiting[50:]
                scores.append(accuracy(answers(model, test), test))
            print_row(way, seed, *scores)


PARTS = {each.__name__: each for each in (uneven, rates, abstention, order, explanations, picking)}
PARTS["picking-sst2"] = partial(picking, name="sst2")
PARTS["abstention-like-rows"] = lambda valid: abstention(True, ASKED[2:])


def main(words):
    if unknown := [word for word in words if word not in (*PARTS, "valid")]:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
    features = remembering()
    with patch("ctc.model.views.corpus_features", features), patch("ctc.training.context.corpus_features", features):
        for part in [word for word in words if word in PARTS] or PARTS:
            PARTS[part]("valid" in words)


if __name__ == "__main__":
    main(sys.argv[1:])
