"""Answers with no task named, and for several tasks at once."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

import ctc
from ctc.model.answering import predictor_of
from ctc.prediction.asking import answers_to
from ctc.serving import messages
from tests.command import invoke
from tests.tiny import toy_rows, write_csv

THINGS, NATURE = ([text for text, _ in toy_rows(topics, seed=7)] for topics in [("fruit", "tools"), ("pets", "sky")])
STRANGE = "? ? ? ? ? ? ? ? zebra zebra zebra zebra zebra zebra zebra zebra"


def routed(folder, texts):
    return list(ctc.predict(ctc.load(folder), texts))


def test_texts_go_to_their_task_and_get_its_answer(model):
    predictions = routed(model, THINGS + NATURE)
    truth = ["things"] * len(THINGS) + ["nature"] * len(NATURE)
    assert sum(each.task == task for each, task in zip(predictions, truth, strict=True)) >= 0.9 * len(truth)
    named = ctc.predict(ctc.load(model), [{"task": each.task, "text": each.texts[0]} for each in predictions])
    assert [each.probabilities for each in named] == [
        pytest.approx(each.probabilities, abs=1e-4) for each in predictions
    ]


def test_forgetting_a_task_restores_the_routing(model):
    before = routed(model, THINGS)
    ctc.learn(model, toy_rows(("fruit", "sky"), seed=3), name="third")
    assert routed(model, THINGS) != before
    ctc.forget(model, "third")
    assert routed(model, THINGS) == before


@pytest.mark.parametrize(("topics", "noticed"), [(("fruit", "tools"), True), (("pets", "sky"), False)])
def test_learn_says_when_tasks_share_their_inputs(model, topics, noticed):
    events = []
    ctc.forget(model, "nature")
    ctc.learn(model, toy_rows(topics, rows=40, seed=5), name="new", on_event=events.append)
    assert any("look like those of 'things'" in getattr(event, "text", "") for event in events) == noticed


def test_a_text_that_fits_no_task_is_flagged(capsys, model, tmp_path):
    file = write_csv(tmp_path / "new.csv", [(text,) for text in [STRANGE, *THINGS]], ("text",))
    strange, *usual = map(
        json.loads, invoke(capsys, "predict", model, file, "--json", "--flag-below", 0.01).out.splitlines()
    )
    assert strange["flagged"]
    assert sum(each["flagged"] for each in usual) <= 4
    blends = routed(model, [f"{thing} {nature}" for thing, nature in zip(THINGS, NATURE, strict=True)])
    assert median(each["task_confidence"] for each in usual) > median(each.task_confidence for each in blends) + 0.1
    assert "Flagged" in invoke(capsys, "predict", model, file, "--flag-below", 0.01).out


def test_a_routed_text_may_go_to_a_pair_task_and_fills_its_first_field(model):
    ctc.forget(model, "things")
    pairs = [(text, text, label) for text, label in toy_rows()]
    ctc.learn(model, pairs, name="pairs", reading=ctc.Reading(text=["1", "2"]))
    found, other = routed(model, ["apple pear the plum", "cat dog the parrot"])
    (named,) = ctc.predict(model, [("apple pear the plum", "")], task="pairs")
    assert (found.task, other.task) == ("pairs", "nature")
    assert found.probabilities == pytest.approx(named.probabilities, abs=1e-5)


def test_all_tasks_share_the_lower_layers_and_answer_as_they_do_alone(model):
    ctc.learn(model, [{"Comment": text, "label": label} for text, label in toy_rows(("sky", "tools"))], name="third")
    loaded, tokens = ctc.load(model), []
    lowest = loaded.network.backbone.encoder.encoder.layer[0].intermediate
    lowest.register_forward_hook(lambda module, given, result: tokens.append(len(result)))
    together, shared = list(ctc.predict(loaded, THINGS, task="all")), sum(tokens)
    for place, task in enumerate(("things", "nature", "third")):
        alone = list(ctc.predict(loaded, THINGS, task=task))
        assert [replace(each, probabilities={}) for each in together[place::3]] == [
            replace(each, probabilities={}) for each in alone
        ]
        assert [each.probabilities for each in together[place::3]] == [
            pytest.approx(each.probabilities, abs=1e-4) for each in alone
        ]
    assert sum(tokens) == 4 * shared


def test_task_can_be_repeated(capsys, model, tmp_path):
    file = write_csv(tmp_path / "new.csv", [("apple",), ("cat",)], ("text",))
    printed = invoke(capsys, "predict", model, file, "--task", "nature", "--task", "things", "--json").out
    rows = [(each["index"], each["task"]) for each in map(json.loads, printed.splitlines())]
    assert rows == [(0, "nature"), (0, "things"), (1, "nature"), (1, "things")]


def test_a_run_can_score_without_names(tmp_path, quick):
    topics = {"things": ("fruit", "tools"), "twin": ("fruit", "tools"), "nature": ("pets", "sky")}
    files = [write_csv(tmp_path / f"{name}.csv", toy_rows(topics[name], 60, seed)) for seed, name in enumerate(topics)]
    result = ctc.run(ctc.ContinualRun(tasks=files, without_names=True, **quick))
    things, twin, nature = result.without_names.routed
    assert (things + twin) / 2 < 75 < nature
    assert all(
        score <= min(named, sent)
        for score, named, sent in zip(
            result.without_names.scores, result.scores[-1], result.without_names.routed, strict=True
        )
    )


def test_tasks_that_cannot_be_told_apart_each_answer(capsys, model, tmp_path):
    ctc.learn(model, [(text, "long" if len(text) > 40 else "short") for text, _ in toy_rows(seed=5)], name="size")
    texts, loaded = ["apple hammer pear the saw plum", "cat moon dog the rain parrot"], ctc.load(model)
    expected = [(0, "things"), (0, "size"), (1, "nature")]
    with pytest.warns(UserWarning, match="'things' and 'size' apart"):
        found = [*ctc.predict(loaded, texts)]
    assert [(each.index, each.task) for each in found] == expected
    assert found[1].probabilities == pytest.approx(
        next(ctc.predict(loaded, texts, task="size")).probabilities, abs=1e-5
    )

    printed = invoke(capsys, "predict", model, write_csv(tmp_path / "new.csv", zip(texts), ("text",)), "--json").out
    assert [(each["index"], each["task"]) for each in map(json.loads, printed.splitlines())] == expected
    predictor = predictor_of(loaded)
    request = messages.PredictRequest(texts=texts)
    places, questions = zip(*messages.questions_of(predictor, request), strict=True)
    served = messages.response(request, places, answers_to(predictor, questions), None)["predictions"]
    assert [(each["index"], each["task"]) for each in served] == expected


def test_the_example_tickets_and_reviews_are_no_twins(quick):
    examples = Path(__file__).parents[2] / "examples"
    model, _ = ctc.learn(ctc.new_model({**quick, "method": "probe", "epochs": None}), examples / "tickets.csv")
    model, _ = ctc.learn(model, examples / "reviews.xlsx", reading=ctc.Reading(text="Comment", label="Rating"))
    assert [each.index for each in ctc.predict(model, examples / "new.csv")] == [*range(5)]
