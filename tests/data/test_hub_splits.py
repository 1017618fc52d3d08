"""A run reads a Hub data set by the Hub's conventions."""

import datasets
import pytest

from ctc.data.run_tasks import load_task
from ctc.data.splits import Sizes
from ctc.data.task import label_sets
from ctc.spec import ContinualRun, TaskSource


def rows(part, labels, column="label", **more):
    texts = [f"Row {number} of the {part} split" for number in range(len(labels))]
    return datasets.Dataset.from_dict({"text": texts, column: labels, **more})


@pytest.fixture
def load(monkeypatch):
    def loaded(**splits):
        events = []
        monkeypatch.setattr("ctc.data.sources.from_hub", lambda *_, **__: datasets.DatasetDict(splits))
        found = load_task(ContinualRun(), Sizes(0, 0, 0), "menu", TaskSource(source="owner/menu"), events.append)
        return found, "\n".join(event.text for event in events)

    return loaded


def parts(examples):
    return {text.split()[-2] for (text,) in examples.rows}


@pytest.mark.parametrize("hidden", [-1, None])
@pytest.mark.parametrize("name", ["validation_matched", "eval"])
def test_validation_rows_stand_in_for_hidden_test_labels_and_unused_splits_are_named(load, name, hidden):
    named = {"train": [0, 1] * 6, name: [0, 1] * 2, "extra": [0, 1], "test": [hidden] * 3}
    found, told = load(**{split: rows(split, labels, "sentiment") for split, labels in named.items()})
    assert (found.task.labels, parts(found.test)) == (("0", "1"), {name})
    assert "not used: extra, test (no labels)" in told


def test_lists_of_labels_make_a_multi_label_task(load):
    found, _ = load(train=rows("train", [[0], [1], [0, 1]] * 4), test=rows("test", [[0, 1], [1]]))
    assert (found.task.multi_label, sorted(label_sets(found.test))) == (True, [(0, 1), (1,)])


def test_minus_one_is_no_label_unless_it_is_a_grade_of_the_training_rows(load):
    found, told = load(train=rows("train", [0, 1, 2, -1] * 4), test=rows("test", [0, -1, 2]))
    assert (found.task.labels, len(found.test)) == (("0", "1", "2"), 2)
    assert "skipped 4 rows with -1" in told
    assert load(train=rows("train", [-1, 0, 1] * 4), test=rows("test", [-1, -1]))[0].task.labels == ("0", "1")
    found, _ = load(train=rows("train", [-1, 0, 1] * 4), test=rows("test", [0, -1, 1]))
    assert ({*found.task.labels}, len(found.test)) == ({"-1", "0", "1"}, 3)


def test_label_text_names_the_classes(load):
    found, _ = load(**{part: rows(part, [0, 1] * 4, label_text=["tea", "cake"] * 4) for part in ("train", "test")})
    assert (found.task.labels, found.task.fields, len(found.test)) == (("cake", "tea"), ("text",), 8)


def test_a_saved_data_set_brings_its_splits(tmp_path):
    named = {"train": [0, 1] * 6, "validation": [0, 1], "test": [-1, -1]}
    datasets.DatasetDict({split: rows(split, labels) for split, labels in named.items()}).save_to_disk(tmp_path)
    found = load_task(ContinualRun(), Sizes(0, 0, 0), "menu", TaskSource(source=str(tmp_path)), lambda _: None)
    assert (parts(found.train), parts(found.test)) == ({"train"}, {"validation"})
