"""The guide's table of backbones: `python -m benchmarks.backbones [NAME…]`."""

import sys
from time import perf_counter

import ctc
from benchmarks.user_data import a_class, banking77, print_row, read, shuffled

BACKBONES = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilbert-base-uncased",
    "bert-base-uncased",
    "roberta-base",
    "answerdotai/ModernBERT-base",
)
# With no held-out rows, no prompt is trained.
NO_PROMPT = {"validation_shots": 0}


def main(names):
    (train, test), reviews = banking77(), shuffled(read("review_sentences/yelp_labelled.txt"), 0)
    tasks = [(a_class(train, 5, 0), a_class(test, 8, 0)), (reviews[:100], reviews[100:500])]
    print_row("Backbone", "Intents", "Sentiment", "Seconds", "Million weights")
    for name in names:
        model, started = ctc.new_model({"backbone": name}), perf_counter()
        learned = (ctc.learn(model, rows, test=held, name="task", settings=NO_PROMPT) for rows, held in tasks)
        scores = [report.test.accuracy for _, report in learned]
        weights = sum(each.numel() for each in model.network.backbone.encoder.parameters())
        print_row(name, *scores, round(perf_counter() - started), round(weights / 1e6))


if __name__ == "__main__":
    main(sys.argv[1:] or BACKBONES)
