"""A model that grows one table at a time, from Python."""

import itertools

import datasets
import pytest

import ctc
from ctc import CtcError
from ctc.api.evaluation import compare
from ctc.data.task import Task
from tests.tiny import toy_rows, write_csv

TEXTS = ["apple pear plum grape lemon", "", "hammer saw drill wrench nail", "[MASK] {text} cat"]


def answers(folder, task="things"):
    return [each.probabilities for each in ctc.predict(ctc.load(folder), TEXTS, task=task)]


def names(folder):
    return [task.name for task in ctc.info(folder).tasks]


def test_each_row_gets_an_answer_in_order(model):
    predictions = list(ctc.predict(ctc.load(model), TEXTS, task="things"))
    assert [each.texts for each in predictions] == [(text,) for text in TEXTS]
    assert (predictions[0].label, predictions[2].label) == ("fruit", "tools")
    assert all(sum(each.probabilities.values()) == pytest.approx(1) for each in predictions)


def test_prediction_reads_only_a_bounded_way_ahead(model):
    counter = itertools.count()
    endless = (f"apple {number}" for number in counter)
    assert len(list(itertools.islice(ctc.predict(ctc.load(model), endless, task="things"), 600))) == 600
    assert next(counter) <= 2000


def test_a_task_column_mixes_tasks(model):
    rows = [{"task": task, "text": text} for task in ("nature", "things") for text in TEXTS][::-1]
    mixed = [each.probabilities for each in ctc.predict(ctc.load(model), rows)][::-1]
    assert mixed == [pytest.approx(each, abs=1e-4) for each in answers(model, "nature") + answers(model)]
    with pytest.raises(CtcError, match="line 2: Unknown task 'natur'"):
        list(ctc.predict(ctc.load(model), [rows[0], {"task": "natur", "text": "cat"}]))


def test_learning_replacing_and_forgetting_leave_other_tasks_exactly_alone(model):
    before, events = answers(model), []
    ctc.learn(model, toy_rows(("sky", "tools", "pets")), name="third")
    ctc.learn(model, toy_rows(("pets", "fruit")), name="nature", replace=True, force=True)
    ctc.forget(model, "third", on_event=events.append)
    assert names(model) == ["things", "nature"]
    assert ctc.info(model).tasks[1].labels == ("fruit", "pets")
    assert answers(model) == before
    assert "shared prompt" in events[0].text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "things"}, "replace=True"),
        ({"labels": "a,b"}, "Give a list"),
        ({"name": None}, "has no name"),
        ({"name": "a\nb"}, "printable"),
        ({"name": "things", "replace": True, "data": toy_rows(("sky",))}, "two or more"),
        ({"settings": {"method": "probe"}}, "use method=infocomp"),
        ({"settings": {"shared_length": 9}}, "use shared_length=5"),
        ({"settings": {"order": 1}}, "Unknown setting 'order'"),
        ({"template": "{body} is [MASK]"}, "names {body}"),
        ({"test": toy_rows(("pets", "sky"))}, "shares no label"),
    ],
)
def test_a_refused_call_changes_nothing(model, arguments, message):
    before = ctc.info(model)
    with pytest.raises(CtcError, match=message):
        ctc.learn(model, **{"data": toy_rows(), "name": "new", **arguments})
    assert ctc.info(model) == before


def test_a_failed_first_task_leaves_no_folder(tmp_path):
    with pytest.raises(CtcError, match="Cannot read"):
        ctc.learn(tmp_path / "new", tmp_path / "absent.csv")
    assert not list(tmp_path.iterdir())


def test_progprompt_forgets_only_from_the_end(tmp_path, quick):
    for name in ("first", "second"):
        ctc.learn(tmp_path, toy_rows(), name=name, settings={**quick, "method": "progprompt"})
    with pytest.raises(CtcError, match=r"later tasks \(second\)"):
        ctc.forget(tmp_path, "first")
    ctc.forget(tmp_path, "second")
    assert names(tmp_path) == ["first"]


def test_the_paper_recipe_warns_that_old_answers_move(tmp_path, quick):
    events = []
    for name in ("first", "second"):
        ctc.learn(tmp_path, toy_rows(), name=name, settings={**quick, "recipe": "paper"}, on_event=events.append)
    assert sum("answers may change" in getattr(event, "text", "") for event in events) == 1


def test_uneven_classes_and_a_class_of_one_row(tmp_path, quick):
    rows = toy_rows(("fruit",), 150) + toy_rows(("tools",), 20) + toy_rows(("pets",), 1)
    report = ctc.learn(tmp_path, rows, name="uneven", test=toy_rows(seed=1), settings=quick)
    assert report.labels == ("fruit", "pets", "tools")
    assert report.held_out.majority > 80
    assert report.test.accuracy > 75


def test_two_rows_are_enough_to_learn_from(tmp_path, quick):
    report = ctc.learn(tmp_path, [("an apple", "fruit"), ("a saw", "tools")], name="least", settings=quick)
    assert report.held_out is None
    assert next(ctc.predict(ctc.load(tmp_path), ["a saw"])).label == "tools"


def test_a_validation_file_a_template_and_the_share_cut(tmp_path, quick):
    rows = [*toy_rows(rows=12), *((f"{'very ' * 99} {text}", label) for text, label in toy_rows(rows=4, seed=1))]
    report = ctc.learn(
        tmp_path,
        rows,
        name="long",
        validation=toy_rows(rows=3, seed=2),
        template="[MASK] {1}",
        settings={**quick, "max_length": 40},
    )
    assert (report.train_rows, report.held_out.rows, report.cut) == (len({*rows}), 6, 25)
    assert ctc.info(tmp_path).tasks[0].templates == ("[MASK] {1}",)


def test_a_pair_task_finds_its_columns_again(tmp_path, quick):
    rows = [{"a {b}": text, "c": "the " + text, "kind": label, "other": len(text) % 2} for text, label in toy_rows()]
    ctc.learn(tmp_path, rows, name="pairs", reading=ctc.Reading(text=["a {b}", "c"], label="kind"), settings=quick)
    loaded = ctc.load(tmp_path)
    assert ctc.evaluate(loaded, rows).accuracy > 90
    assert next(ctc.predict(loaded, [("apple", "the pear")], task="pairs")).label == "fruit"
    with pytest.raises(CtcError, match="lacks the columns"):
        next(ctc.predict(loaded, ["one text"], task="pairs"))


def test_probabilities_are_calibrated_on_labels_that_cannot_be_learned(tmp_path, quick):
    noise = [(text, "ab"[number % 2]) for number, (text, _) in enumerate(toy_rows(rows=200))]
    ctc.learn(tmp_path, noise, name="noise", settings=quick)
    fresh = [text for text, _ in toy_rows(seed=1)]
    assert sum(max(each.probabilities.values()) for each in ctc.predict(ctc.load(tmp_path), fresh)) / 40 < 0.65


def test_evaluation_matches_spellings_and_names_unseen_labels(model):
    rows = [("apple pear plum", "FRUIT "), ("hammer saw drill", "tools"), ("my cat", "pets")]
    evaluation = ctc.evaluate(ctc.load(model), rows, task="things", reading=ctc.Reading(label="2"))
    assert (evaluation.accuracy, evaluation.unseen_labels) == (pytest.approx(200 / 3), ("pets",))


def test_per_class_scores_against_a_hand_worked_table():
    evaluation = compare(Task("t", ("text",), ("a", "b")), [("a text",)] * 5, "aaabc", "aabbb")
    assert [(each.precision, each.recall, each.f1) for each in evaluation.classes] == [
        pytest.approx(expected) for expected in [(100, 200 / 3, 80), (100 / 3, 100, 50), (0, 0, 0)]
    ]
    assert (evaluation.accuracy, evaluation.macro_f1, evaluation.majority) == pytest.approx((60, 130 / 3, 60))
    assert {(each.label, each.predicted, each.rows) for each in evaluation.confusions} == {("a", "b", 1), ("c", "b", 1)}


def test_a_run_takes_files_folders_and_hub_ids_and_its_model_can_grow(tmp_path, quick, monkeypatch):
    def hub_part(seed, hidden=False):
        rows = toy_rows(rows=8 + seed, seed=seed)
        labels = [-1 if hidden else int(label == "tools") for _, label in rows]
        features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["fruit", "tools"]))
        return datasets.Dataset.from_dict({"text": [text for text, _ in rows], "label": labels}, features)

    hub = {("owner/set", "part"): {"train": hub_part(0), "validation": hub_part(1), "test": hub_part(2, hidden=True)}}
    monkeypatch.setattr(datasets, "load_dataset", lambda path, name, split: hub[path, name])
    (tmp_path / "shop").mkdir()
    for seed, part in enumerate(("train", "valid", "test")):
        write_csv(tmp_path / "shop" / f"{part}.csv", toy_rows(rows=5 + seed, seed=seed))
    file = write_csv(tmp_path / "mine.csv", toy_rows(), ("x", "y"))
    tasks = [file, tmp_path / "shop", "owner/set:part", {"source": file, "name": "again", "text": "x", "label": "y"}]
    spec = ctc.ContinualRun(tasks=tasks, **quick)
    assert ctc.ContinualRun.from_toml(spec.to_toml()) == spec
    result = ctc.run(spec, out=tmp_path / "out")
    assert [(r.name, r.test_rows) for r in result.reports] == [
        ("mine", 8),
        ("shop", 14),
        ("owner/set:part", 18),
        ("again", 8),
    ]
    ctc.learn(tmp_path / "out", toy_rows(), name="later")
    assert names(tmp_path / "out") == [*result.tasks, "later"]


def test_replacing_a_task_names_the_labels_that_it_loses(model):
    events = []
    ctc.learn(model, toy_rows(("pets", "fruit")), name="things", replace=True, force=True, on_event=events.append)
    assert any("would lose 'tools'" in getattr(event, "text", "") for event in events)
