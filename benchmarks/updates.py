"""A task that is updated, against one that is learned at once: `python -m benchmarks.updates [CASE…]`.

A case that ends in `adaptive` runs adaptive-classifier, which must be installed.
"""

import sys
from statistics import fmean, stdev
from time import perf_counter

import ctc
from benchmarks.user_data import a_class, banking77, clinc150, print_row, shuffled
from ctc.spec import DEFAULT_BACKBONE

SEEDS = (0, 1, 2)


def by_class(rows, steps, seed):
    labels = shuffled(sorted({label for _, label in rows}), seed)
    return [[row for row in rows if row[1] in group] for group in ({*labels[step::steps]} for step in range(steps))]


def at_random(rows, steps, seed):
    rows = shuffled(rows, seed)
    return [rows[step::steps] for step in range(steps)]


# The data, how its rows arrive under a seed, and the seeds. Learning at once draws nothing that changes the model.
CASES = {
    "banking77": (banking77, lambda rows, seed: [rows], (0,)),
    "banking77-7-steps": (banking77, lambda rows, seed: by_class(rows, 7, seed), SEEDS),
    "banking77-20-a-class": (banking77, lambda rows, seed: by_class(a_class(rows, 20, seed), 7, seed), SEEDS),
    "banking77-5-parts": (banking77, lambda rows, seed: at_random(rows, 5, seed), SEEDS),
    "banking77-50-parts": (banking77, lambda rows, seed: at_random(rows, 50, seed), SEEDS),
    "clinc150": (clinc150, lambda rows, seed: [rows], (0,)),
    "clinc150-10-steps": (clinc150, lambda rows, seed: by_class(rows, 10, seed), SEEDS),
}


def ours(parts, test, seed):
    """The accuracy, the seconds spent learning, and the task's megabytes."""
    model, started = ctc.new_model({"seed": seed}), perf_counter()
    for number, rows in enumerate(parts):
        model, _ = ctc.learn(model, rows, name="task", update=number > 0)
    seconds = perf_counter() - started
    return ctc.evaluate(model, test).accuracy, seconds, ctc.info(model).tasks[0].bytes / 1e6


def adaptive(parts, test, seed):
    from adaptive_classifier import AdaptiveClassifier

    model, started = AdaptiveClassifier(DEFAULT_BACKBONE, seed=seed, use_onnx=False), perf_counter()
    for rows in parts:
        model.add_examples([text for text, _ in rows], [label for _, label in rows])
    seconds, given = perf_counter() - started, model.predict_batch([text for text, _ in test], k=1)
    return 100 * fmean(each[0][0] == label for each, (_, label) in zip(given, test, strict=True)), seconds, "-"


def update_against_learning():
    rows = shuffled(banking77()[0], 0)
    model, afresh = ctc.learn(ctc.new_model(), rows[100:], name="task")
    update = ctc.learn(model, rows[:100], update=True)[1]
    print(
        f"100 rows take {update.seconds:.1f} s, {update.seconds / afresh.seconds:.3f} of {afresh.seconds:.0f} s afresh"
    )


def main(names):
    print_row("Case", "Accuracy", "Deviation", "Seconds", "MB")
    for name in names:
        if name == "time":
            update_against_learning()
            continue
        data, arrive, seeds = CASES[name.removesuffix("-adaptive")]
        (train, test), learner = data(), adaptive if name.endswith("-adaptive") else ours
        scores, seconds, sizes = zip(*(learner(arrive(train, seed), test, seed) for seed in seeds), strict=True)
        print_row(name, f"{fmean(scores):.2f}", stdev(scores) if len(seeds) > 1 else "-", fmean(seconds), max(sizes))


if __name__ == "__main__":
    main(sys.argv[1:] or [*CASES, "time"])
