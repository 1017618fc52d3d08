import pytest

import ctc
from ctc.events import ignore
from ctc.model.router import points, read_for_routing
from tests.api.upkeep import TEXTS
from tests.encoding import counting
from tests.tiny import distinct_rows

pytestmark = pytest.mark.unchecked


@pytest.fixture(scope="module")
def by_the_mean(quick):
    """As on a sentence encoder, whose tasks read a text just as the router does. With what the first one encoded."""
    model = ctc.new_model(quick | {"readout": "mean"})
    with counting() as counts:
        model = ctc.learn(model, distinct_rows(), name="things")[0]
    return ctc.learn(model, distinct_rows(("pets", "sky")), name="nature")[0], counts


def test_learning_takes_a_row_through_the_lower_layers_once_and_the_upper_once_for_each_prompt(by_the_mean):
    counts, names = by_the_mean[1], 3 * 2
    # Four batches are timed, 36 rows train for an epoch, and all 40 are read under no prompt and under the trained one.
    assert counts == {"lower": 40 + names, "upper": 32 + 36 + 2 * 40 + names}


def test_a_routed_text_is_encoded_once_and_answered_as_a_named_one(by_the_mean):
    model, rows = by_the_mean[0], [(text,) for text in TEXTS]
    with counting() as counts:
        routed = [*ctc.predict(model, TEXTS)]
    assert (counts["lower"], {each.task for each in routed}) == (len(TEXTS), {"things", "nature"})
    named = {(each.index, each.task): each.probabilities for each in ctc.predict(model, TEXTS, task="all")}
    assert all(each.probabilities == pytest.approx(named[each.index, each.task], abs=1e-4) for each in routed)
    assert read_for_routing(model.network, rows, ignore).points == pytest.approx(points(model.network, rows), abs=1e-5)


def test_a_text_that_the_router_cuts_otherwise_is_read_again(quick):
    model = ctc.new_model(quick | {"readout": "mean", "effort": "quick", "max_length": 8})
    for name, topics in {"things": ("fruit", "tools"), "nature": ("pets", "sky")}.items():
        model = ctc.learn(model, distinct_rows(topics, 8), name=name)[0]
    routed = next(ctc.predict(model, ["apple pear " * 9]))
    assert (routed.cut, routed.probabilities) == (
        True,
        next(ctc.predict(model, routed.texts, task=routed.task)).probabilities,
    )
