"""ctc and model2vec's own classifier on one static model: `python -m benchmarks.static`. Needs model2vec[distill]."""

from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from model2vec import StaticModel
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

import ctc
from benchmarks.effort import SETS, labelling
from benchmarks.user_data import banking77, print_row
from ctc.encoder.features import sentence_vectors
from ctc.events import ignore
from ctc.spec import DEFAULT_BACKBONE
from ctc.statistics.arrays import unit


def ours(folder, rows):
    return labelling(ctc.learn(ctc.new_model({"backbone": folder}), rows, name="task")[0])


def theirs(folder, rows):
    classifier = StaticModelForClassification.from_pretrained(folder).fit(*map(list, zip(*rows, strict=True)))
    return classifier.to_pipeline().predict


def largest_difference(folder, texts):
    network = ctc.new_model({"backbone": folder, "precision": "fp32"}).network
    own = sentence_vectors(network, 1, [(text,) for text in texts], 256, "", ignore).numpy()
    return np.abs(unit(own) - StaticModel.from_pretrained(folder).encode(texts, normalize=True)).max()


def main(folder):
    distill(DEFAULT_BACKBONE, pca_dims=256).save_pretrained(folder)
    print(f"The two libraries' vectors differ by {largest_difference(folder, [t for t, _ in banking77()[1]]):.0e}")
    print_row("Set", "Library", "Accuracy", "Seconds to learn")
    sets = {"sst2": SETS["sst2"](0), "banking77 at 10 a class": SETS["banking77"](0), "banking77": banking77()}
    for name, (train, test) in sets.items():
        texts, truth = map(list, zip(*test, strict=True))
        for library, learner in (("ctc", ours), ("model2vec", theirs)):
            started, predict, learned = perf_counter(), learner(folder, train), perf_counter()
            right = fmean(map(str.__eq__, map(str, predict(texts)), truth))
            print_row(name, library, 100 * right, learned - started)


if __name__ == "__main__":
    with TemporaryDirectory() as made:
        main(made)
