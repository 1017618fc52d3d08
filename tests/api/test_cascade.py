import random
from statistics import fmean

import numpy as np
import pytest

import ctc
from ctc.statistics.cascade import gate_for, no_margins
from tests.api.upkeep import ALL, statistics_of, told
from tests.command import invoke
from tests.encoding import counting
from tests.tiny import FILLER, TOPICS, distinct_rows, write_csv

pytestmark = pytest.mark.unchecked


def blurred(count, seed):
    """A word is of its row's topic only 7 times in 10, so that some rows are clear and some are not."""
    rng = random.Random(seed)

    def text(topic):
        topics = (topic if rng.random() < 0.6 else rng.choice(ALL) for _ in range(rng.randint(2, 7)))
        return " ".join([*(rng.choice(TOPICS[each].split()) for each in topics), *rng.sample(FILLER.split(), 2)])

    return [(text(topic), topic) for topic in rng.choices(ALL, k=count)]


TEST = blurred(500, 1)
TEXTS = [text for text, _ in TEST]


@pytest.fixture(scope="module")
def learned(empty):
    return ctc.learn(empty, blurred(1000, 0), name="things")[0]


def test_the_encoder_reads_only_the_doubtful_texts_and_answers_those_as_before(learned):
    whole = [*ctc.predict(learned, TEXTS)]
    with counting() as counts:
        found, said = told(lambda on_event: [*ctc.predict(learned, TEXTS, cascade=True, max_loss=1, on_event=on_event)])
    hard = [each for each in found if not each.by_tokens]
    assert 30 < counts["lower"] == len({each.texts for each in hard}) < 250
    assert all(each.probabilities == pytest.approx(whole[each.index].probabilities, abs=1e-4) for each in hard)
    assert ("at most 1 points" in said, "saves little" in said, any(e.by_tokens for e in whole)) == (True, False, False)
    quick = [(each, each.label == TEST[each.index][1]) for each in found if each.by_tokens]
    stated = fmean(each.probabilities[each.label] for each, _ in quick)
    assert stated == pytest.approx(fmean(right for _, right in quick), abs=0.04)


def test_evaluation_shows_the_share_and_the_loss(learned):
    whole, cascaded = ctc.evaluate(learned, TEST), ctc.evaluate(learned, TEST, cascade=True, max_loss=1)
    assert (whole.by_tokens, cascaded.by_tokens.answered > 50) == (None, True)
    assert cascaded.by_tokens.accuracy > cascaded.accuracy > whole.accuracy - 1.5


def test_texts_of_unknown_words_go_to_the_encoder_and_are_flagged_as_before(learned):
    foreign = ["", "zebra quartz 9999", "? ? ? ?"]
    whole, found = ([*ctc.predict(learned, foreign, flag_below=0.05, cascade=on)] for on in (False, True))
    assert [(each.flagged, each.by_tokens) for each in found] == [(each.flagged, False) for each in whole]
    assert any(each.flagged for each in found)


def test_the_gate_stops_where_the_loss_and_its_error_pass_the_bound():
    margins = no_margins()
    # At margins of 3, 2, 1 and 0: the rows, those that the words lose, and those that they gain.
    margins[[24, 16, 8, 0], :3] = [[500, 0, 0], [200, 3, 0], [100, 12, 0], [200, 0, 30]]
    assert [gate_for(margins, loss).share for loss in (0.05, 0.3, 0.5, 2, 50)] == [0, 0.5, 0.7, 0.8, 0.8]
    assert gate_for(no_margins(), 50).share == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_accuracy": 0.8}, "not measured under min_accuracy"),
        ({"cost": {"sky": 3}}, "under cost"),
        ({"explain": True}, "needs the encoder"),
    ],
)
def test_an_option_that_its_loss_does_not_cover_turns_it_off(learned, options, message):
    with pytest.warns(ctc.events.CtcWarning, match=message):
        assert not any(each.by_tokens for each in ctc.predict(learned, TEXTS[:3], cascade=True, **options))


def test_too_few_rows_and_a_label_with_none_are_said(things, learned):
    named = ctc.learn(learned, labels=["other"], update=True)[0]
    for model, message in ((things, r"saves little.* 0% .* 80 held-out rows"), (named, "a label with no rows")):
        with pytest.warns(ctc.events.CtcWarning, match=message):
            assert not any(each.by_tokens for each in ctc.predict(model, TEXTS[:20], cascade=True))


def test_it_follows_an_update_and_a_merge_of_labels(learned):
    model = ctc.learn(learned, distinct_rows(ALL, 30, seed=3), update=True)[0]
    assert not np.array_equal(*(statistics_of(each).views["plain"].margins for each in (model, learned)))
    merged = ctc.relabel(model, "things", rename={"pets": "sky"})
    (found,) = ctc.predict(merged, ["cat dog parrot rabbit"], cascade=True, max_loss=1)
    assert (found.label, found.by_tokens) == ("sky", True)


def test_the_command_adds_a_column_and_refuses_a_loss_alone(capsys, learned, tmp_path):
    ctc.save(learned, tmp_path / "model")
    command = "predict", tmp_path / "model", write_csv(tmp_path / "texts.csv", TEST[:20]), "--csv", "--max-loss"
    outcome = invoke(capsys, *command, 1, "--cascade")
    assert (",by_tokens,note" in outcome.out, ",yes," in outcome.out, "can answer about" in outcome.err) == (True,) * 3
    assert "Pass --cascade too" in invoke(capsys, *command, 1).err
    assert "not a number of points" in invoke(capsys, *command, -1, "--cascade").err
