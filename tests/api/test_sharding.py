"""More rows than a shard, with shards of a few dozen."""

from dataclasses import replace

import numpy as np
import pytest

import ctc
from ctc.data import held, shards
from ctc.model import sharding, update_task
from tests.api.upkeep import ALL, TEST, statistics_of, told
from tests.encoding import counting
from tests.tiny import distinct_rows

pytestmark = pytest.mark.unchecked


@pytest.fixture
def in_shards(monkeypatch):
    """Turns the small bounds on, and returns the sizes of all that is learned from then on."""
    sizes, learn_rows = [], sharding.learn_rows

    def measured(statistics, rows, *others, **keywords):
        sizes.append(len(rows.terms))
        return learn_rows(statistics, rows, *others, **keywords)

    def turn_on(rows=50):
        monkeypatch.setattr(shards, "MOST_ROWS", rows)
        monkeypatch.setattr(held, "MOST_ITEMS", rows)
        monkeypatch.setattr("ctc.api.review.MOST_ITEMS", rows)
        for module in (sharding.__name__, update_task.__name__, "ctc.model.add_task", "ctc.model.reviewing"):
            monkeypatch.setattr(f"{module}.learn_rows", measured)
        return sizes

    return turn_on


def assert_same_rows(one, other):
    first, second = (statistics_of(each) for each in (one, other))
    assert np.array_equal(first.ledger.entries, second.ledger.entries)
    assert first.counts == pytest.approx(second.counts, abs=1e-3)
    assert first.views["plain"].moments.means == pytest.approx(second.views["plain"].moments.means, abs=1e-4)


@pytest.mark.parametrize("several", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_task_learned_in_shards_has_the_rows_of_one_learned_at_once(empty, in_shards, several):
    rows = distinct_rows(ALL, 40)
    rows += [(rows[0][0].upper(), "pets"), rows[50]]
    rows = [(text, [label, "any"][: 1 + len(text) % 2]) for text, label in rows] if several else rows
    whole, expected = ctc.learn(empty, rows, name="things")
    sizes = in_shards()
    with counting() as counts:
        model, report = ctc.learn(empty, rows, name="things")
    assert_same_rows(model, whole)
    assert (sum(sizes), max(sizes) <= 52, report.train_rows) == (160, True, expected.train_rows)
    # Each row once. The others are the labels' names and the router's sample.
    assert counts["lower"] < 162 + 2 * len(report.labels) + 50
    assert report.held_out.rows >= 45
    assert (report.held_out.micro_f1 or report.held_out.accuracy) > 65


def test_a_prompt_trains_on_a_sample_and_the_rest_is_read_under_it(quick, in_shards):
    in_shards(60)
    (model, report), said = told(ctc.learn, ctc.new_model(quick), distinct_rows(rows=70), name="things")
    assert ("its prompt trained on a sample of 54 rows" in said, report.train_rows) == (True, 126)
    assert [each.moments.counts.tolist() for each in statistics_of(model).views.values()] == [[70, 70]] * 2


def test_an_update_in_shards_skips_corrects_and_reports_as_one_at_once(things, in_shards):
    known = distinct_rows(ALL)
    rows = [(known[0][0], "sky"), *known[1:], *distinct_rows(ALL, 30, seed=3)]
    whole, expected = ctc.learn(things, rows, update=True, test=TEST)
    sizes = in_shards()
    with counting() as counts:
        model, report = ctc.learn(things, rows, update=True, test=TEST)
    assert_same_rows(model, whole)
    assert (sum(sizes), max(sizes), report.train_rows) == (121, 50, 121)
    assert replace(report.changes, unheeded=()) == replace(expected.changes, unheeded=())
    # The changed rows, the router's sample of the first 50, and the test rows once for both versions.
    assert counts["lower"] <= 121 + 50 + len(TEST)


def test_a_large_file_that_is_known_encodes_nothing_and_a_shifted_one_is_refused(things, in_shards):
    in_shards()
    with counting() as counts:
        model, report = ctc.learn(things, distinct_rows(ALL), update=True)
    assert (model is things, report.changes.repeated, counts["lower"]) == (True, 80, 0)
    new = distinct_rows(ALL, 30, seed=3)
    with pytest.raises(ctc.Refused):
        ctc.learn(things, [(text, new[row - 30][1]) for row, (text, _) in enumerate(new)], update=True)
    with pytest.raises(ctc.CtcError, match="takes up to 50 rows"):
        ctc.learn(things, new, update=True, moved_from="fruit")


def test_scores_in_shards_are_those_at_once(things, in_shards):
    rows, options = [*TEST, *distinct_rows(ALL, 20, seed=4), ("a saw 1", "unseen")], {"top": 2, "min_accuracy": 0.7}
    expected, estimated = ctc.evaluate(things, rows, **options), ctc.evaluate(things, rows, rates="auto")
    in_shards()
    assert replace(ctc.evaluate(things, rows, **options), coverage=()) == replace(expected, coverage=())
    found, said = told(ctc.evaluate, things, rows, rates="auto")
    assert (said.count("the rates in"), found.accuracy) == (1, pytest.approx(estimated.accuracy, abs=3))


def test_a_review_in_shards_lists_every_row_and_finds_the_wrong_label(things, in_shards):
    rows = distinct_rows(ALL, 30, seed=5)
    rows[17] = ("apple pear plum grape lemon 99999", "sky")
    sizes = in_shards()
    found, unlabelled = ctc.review(things, rows), ctc.review(things, [text for text, _ in rows])
    assert (found[0].index, found[0].given, found[0].suggested, max(sizes) <= 50) == (17, ("sky",), ("fruit",), True)
    for suggestions in (found, unlabelled):
        assert sorted((each.index, *each.texts) for each in suggestions) == [(i, t) for i, (t, _) in enumerate(rows)]


def test_one_row_more_than_a_shard_is_learned_and_scored(empty, in_shards):
    in_shards(39)
    model, report = ctc.learn(empty, distinct_rows(), name="things")
    assert (statistics_of(model).rows, report.held_out.rows) == (40, 3)
