"""A task that began with names is not thrown by its first rows."""

import pytest

import ctc
from tests.tiny import TOPICS, distinct_rows

NAMES = {topic: words.split()[0] for topic, words in TOPICS.items()}


def rows(topics, count, seed):
    return [(text, NAMES[label]) for text, label in distinct_rows(topics, count, seed)]


TEST = rows(tuple(TOPICS), 15, 9)


@pytest.fixture(scope="module")
def named(checkpoint):
    blank = ctc.new_model({"backbone": checkpoint(), "device": "cpu", "readout": "mean"})
    return ctc.learn(blank, name="things", labels=[*NAMES.values()])[0]


@pytest.mark.parametrize("count", [1, 5, 40])
@pytest.mark.parametrize("topics", [("pets",), ("sky", "fruit")])
def test_rows_of_some_labels_cost_little_and_flag_few_texts_of_the_others(named, topics, count):
    model, _ = ctc.learn(named, rows(topics, count, 0), update=True)
    assert ctc.evaluate(model, TEST).accuracy >= ctc.evaluate(named, TEST).accuracy - 5
    given = ctc.predict(model, [text for text, _ in TEST], task="things", flag_below=0.05)
    assert sum(each.flagged for each in given) <= len(TEST) / 6
