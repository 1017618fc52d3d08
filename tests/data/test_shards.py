import errno
import random
from collections import Counter

import numpy as np
import pytest

import ctc
from ctc.data import held
from ctc.data.shards import loaded, sample_and_rest, shards
from ctc.data.sources import Parts, user_splits
from ctc.data.splits import Sizes
from ctc.data.task import Examples, digest, identity
from ctc.events import Notice
from tests.tiny import write_csv


def examples_of(labels, seed=0):
    """Every tenth text comes again in capitals, under the next label."""
    rows = [((f"text {number}",), label) for number, label in enumerate(labels)]
    rows += [((text.upper(),), labels[number + 1]) for number, ((text,), _) in enumerate(rows[:-1]) if not number % 10]
    return Examples(*zip(*random.Random(seed).sample(rows, len(rows)), strict=True))


def texts_in(examples):
    return {*map(identity, examples.rows)}


def test_shards_hold_every_row_once_keep_repeats_together_and_ignore_the_order():
    one, other = (examples_of([0] * 300 + [1] * 100, seed) for seed in (0, 1))
    parts = [loaded(one, places) for places in shards(one, 100)]
    assert sorted(row for each in parts for row in each.rows) == sorted(one.rows)
    assert sum(len(texts_in(each)) for each in parts) == 400
    assert all(80 < len(each) <= 100 and 10 < sum(each.labels) < 40 for each in parts)
    assert [*map(texts_in, parts)] == [texts_in(loaded(other, places)) for places in shards(other, 100)]


def test_with_many_classes_a_shard_has_whole_ones():
    many = Examples(tuple((f"text {row}",) for row in range(1000)), tuple(row % 100 for row in range(1000)))
    assert max(len({*loaded(many, places).labels}) for places in shards(many, 100)) <= 15


def test_a_sample_is_stratified_and_has_the_fewest_of_a_rare_class():
    examples = examples_of([0] * 700 + [1] * 290 + [2] * 10)
    sample, rest = sample_and_rest(examples, 100, fewest=8)
    counts = Counter(sample.labels)
    assert (len(sample) + len(rest), texts_in(sample) & texts_in(rest)) == (len(examples), set())
    assert (counts[0], counts[1], counts[2]) == pytest.approx((64, 27, 9), abs=5)


@pytest.mark.parametrize("labels", [("label",), ("a", "b", "c")])
def test_a_table_that_waits_on_the_disk_gives_the_same_splits_and_notices(monkeypatch, tmp_path, labels):
    cells = [[f"{number % 3}"] if len(labels) == 1 else [number % 2, number % 3 == 0, 1] for number in range(200)]
    rows = [(f"é text number {number % 170}" * (number != 7), *map(int, own)) for number, own in enumerate(cells)]
    file = write_csv(tmp_path / "rows.csv", rows, ("text", *labels))

    def read():
        events = []
        how = ctc.Reading(), None, Sizes(0, 0, 5)
        return user_splits("t", Parts(file), *how, test_size=20, seed=0, notify=events.append), events

    in_memory, said = read()
    monkeypatch.setattr(held, "MOST_ITEMS", 10)
    on_disk, said_again = read()
    assert (type(in_memory.train.rows), type(on_disk.train.rows)) == (tuple, held.Lazy)
    assert (digest(on_disk), said_again) == (digest(in_memory), said)
    assert any(isinstance(each, Notice) and "at line 9" in each.text for each in said)


def test_the_texts_of_numpy_stay_texts():
    assert ctc.inspect(np.array([["a text", "x"], ["another", "y"]])).first_rows[0] == ("a text", "x")


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(held, "TemporaryFile", full)
    monkeypatch.setattr(held, "MOST_ITEMS", 1)
    with pytest.raises(ctc.CtcError, match=r"Cannot hold the rows.*TMPDIR"):
        ctc.inspect([("a text", "x"), ("another", "y")])
