"""What labelling tools export gives the rows that a plain table does."""

import gzip
import json
import lzma
import pickle

import datasets
import pandas as pd
import pytest

import ctc
from ctc import CtcError
from tests.data.tables.files import HEADER, ROWS, TOPICS, as_csv, as_jsonl, read, save


def chosen(*labels, **annotation):
    return {"result": [{"from_name": "food", "type": "choices", "value": {"choices": labels}}], **annotation}


def studio(text, *annotations):
    return {"id": 1, "data": {"body": text, "label": "guess"}, "annotations": annotations, "predictions": []}


def argilla(text, *responses):
    return {
        "fields": {"text": text},
        "suggestions": {"label": {"value": "tea", "score": len(text) % 3 / 4, "agent": "m"}},
        "responses": {"label": [{"value": each, "user_id": "u"} for each in responses]} if responses else {},
        "status": "completed" if responses else "pending",
    }


def flat_argilla(text, **responses):
    suggestion = {"label.suggestion": "tea", "label.suggestion.score": len(text) % 3 / 4}
    answers = {"label.responses": [*responses.values()] or None, "label.responses.status": [*responses] or None}
    return {"status": "completed", "text": text, **suggestion, **answers}


STUDIO_COLUMNS = ("annotation_id", "annotator", "created_at", "food", "id", "lead_time", "body")
YAML = "version: '3.1'\nnlu:\n- synonym: x\n  examples: |\n    - y\n" + "".join(
    f"- intent: {label}\n  examples: |\n    # - an old one\n    - {text.replace('The', '[The](word)')}\n"
    if label != "tea"
    else f"- intent: {label}\n  examples:\n  - text: |\n      {text.replace('pot', '[pot]{{1: 2}}'.format())}\n"
    for text, label in ROWS
)
EXPORTS = {
    "studio.json": json.dumps([studio(t, chosen("x", was_cancelled=True), chosen(label)) for t, label in ROWS]),
    "studio.csv": as_csv([STUDIO_COLUMNS, *((i, i % 2, "today", tag, i, 2.5, t) for i, (t, tag) in enumerate(ROWS))]),
    "doccano.jsonl": as_jsonl({"id": 1, "data": text, "label": [label], "Comments": []} for text, label in ROWS),
    "doccano-early.jsonl": as_jsonl({"text": t, "annotations": [{"label": tag, "user": 1}]} for t, tag in ROWS),
    "prodigy.jsonl": as_jsonl({"text": t, "label": tag, "_input_hash": 1, "answer": "accept"} for t, tag in ROWS),
    "prodigy-choice.jsonl": as_jsonl(
        {"text": t, "options": [{"id": 7, "text": tag}], "accept": [7], "answer": "accept"} for t, tag in ROWS
    ),
    "spacy.jsonl": as_jsonl({"text": t, "cats": {each: float(each == tag) for each in TOPICS}} for t, tag in ROWS),
    "spacy.json": json.dumps([[t, {"cats": {each: each == tag for each in TOPICS}}] for t, tag in ROWS]),
    "rasa.json": json.dumps({"rasa_nlu_data": {"common_examples": [{"text": t, "intent": tag} for t, tag in ROWS]}}),
    "rasa.yml": YAML,
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "fasttext.train": "".join(f"{text} __label__{label}\n" for text, label in ROWS),
    "pairs.json": json.dumps({"train": ROWS}),
    "nan.json": json.dumps([{"score": float("nan"), "text": text, "label": label} for text, label in ROWS]),
    "one-hot.csv": as_csv([("text", *TOPICS), *((t, *(int(each == tag) for each in TOPICS)) for t, tag in ROWS)]),
    "numpy-lists.csv": as_csv([HEADER, *((text, f"['{label}' '{label}']") for text, label in ROWS)]),
    "studio-min-taxonomy.json": json.dumps(
        [{"body": text, "food": [{"taxonomy": [[label]]}], "annotator": 1, "id": 7} for text, label in ROWS]
    ),
    "argilla.json": json.dumps([argilla(text, label, label, "tea") for text, label in ROWS]),
    "argilla-flat.jsonl": as_jsonl(flat_argilla(text, submitted=label, discarded="tea") for text, label in ROWS),
    "argilla-1.jsonl": as_jsonl(
        {
            "text": text,
            "food": [{"user_id": "u", "value": label, "status": "submitted"}, {"value": "x", "status": "draft"}],
            "food-suggestion": "tea",
            "food-suggestion-metadata": {"score": len(text) % 3 / 4, "agent": "m"},
        }
        for text, label in ROWS
    ),
    "weka.arff": "% a menu\n@RELATION food\n@attribute 'the text' string\n@attribute class{bread,cake,tea}\n@DATA\n"
    + "".join(f"{text!r}, {label}\n% checked\n" for text, label in ROWS),
    "python-lists.csv": as_csv([HEADER, *((text, [label]) for text, label in ROWS)]),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_plain_rows_gzipped_or_not(tmp_path, name, packed):
    content = EXPORTS[name].encode()
    rows, table, warnings = read(save(tmp_path, name + ".gz" * packed, gzip.compress(content) if packed else content))
    assert (rows, table.multi_label, warnings) == (ROWS, False, "")


def test_label_studio_takes_the_ground_truth_or_a_majority_and_reports_the_rest(tmp_path):
    bread, tea = chosen("bread"), chosen("tea")
    votes = [(bread, tea, tea), (bread, bread, chosen("tea", ground_truth=True)), (bread, tea), (), (bread,)]
    rows, table, _ = read(
        save(tmp_path, "a.json", json.dumps([studio(t, *v) for (t, _), v in zip(ROWS, votes, strict=False)]))
    )
    assert [label for _, label in rows] == ["tea", "tea", "bread"]
    assert [(each.line, each.reason) for each in table.skipped] == [
        (3, "annotations that disagree"),
        (4, "no annotation"),
    ]


def test_argillas_suggestions_are_never_labels(tmp_path):
    votes = [("cake",), ("bread", "tea"), (), ("tea",)]
    rows, table, _ = read([argilla(text, *own) for (text, _), own in zip(ROWS, votes, strict=False)])
    assert [label for _, label in rows] == ["cake", "tea"]
    assert [each.reason for each in table.skipped] == ["responses that disagree", "no response"]
    for unanswered in (argilla, flat_argilla):
        with pytest.raises(CtcError, match=r"No row of .* has both a text and a label"):
            read([unanswered(text) for text, _ in ROWS])


@pytest.mark.parametrize("as_file", [json.dumps, lambda rows: pd.DataFrame(rows).map(dumped).to_csv(index=False)])
def test_label_studios_short_forms_give_choices_ratings_and_paths(tmp_path, as_file):
    def labels(*values):
        rows = [
            {"text": t, "q": v, "annotator": 1, "annotation_id": 1} for (t, _), v in zip(ROWS, values, strict=False)
        ]
        return read(save(tmp_path, "min", as_file(rows)))[1].label_sets

    assert labels("tea", {"choices": ["tea", "cake"]}, "cake") == (("tea",), ("cake", "tea"), ("cake",))
    assert labels([{"rating": 4}], [{"rating": 2}], [{"rating": 4}]) == (("4",), ("2",), ("4",))
    paths = [{"taxonomy": [["drink", "tea"], ["food"]]}], [{"taxonomy": [["food"]]}], [{"taxonomy": [["food"]]}]
    assert labels(*paths) == (("drink > tea", "food"), ("food",), ("food",))


def dumped(value):
    return json.dumps(value) if isinstance(value, list | dict) else value


@pytest.mark.parametrize("members", [[{"name": "tea", "colour": "red"}], [["tea"], ["cake"]], [0.1, 0.9]])
def test_a_list_of_objects_lists_or_scores_is_no_list_of_labels(members):
    with pytest.raises(CtcError, match=r"line 1: 'labels' holds objects.*plain list"):
        read([{"text": text, "labels": members} for text, _ in ROWS])


def test_arff_undoes_escapes_and_refuses_a_sparse_row(tmp_path):
    top = "@relation r\n@attribute text string\n@attribute class {a,b}\n@data\n"
    rows, table, _ = read(save(tmp_path, "a.txt", top + "'it\\'s hot, very\\nhot',a\n\"so it is\",b\n'who knows',?\n"))
    assert (rows, len(table.skipped)) == ([("it's hot, very\nhot", "a"), ("so it is", "b")], 1)
    with pytest.raises(CtcError, match=r"line 5 .*sparse ARFF"):
        read(save(tmp_path, "b.arff", top + "{0 word,1 a}\n"))


@pytest.mark.parametrize(
    ("name", "content", "called"),
    [
        ("a.xml", "<rows>\n<row text='so, so' label='a'/>\n</rows>", "XML"),
        ("export.csv", "\ufeff<?xml version='1.0'?>\n<rows/>", "XML"),
        ("report.xls", "<!DOCTYPE html>\n<table></table>", "HTML"),
        ("a.db", b"SQLite format 3\0", "SQLite"),
        ("a.pkl", pickle.dumps(ROWS), "pickle"),
        ("a.csv.xz", lzma.compress(as_csv(ROWS).encode()), "xz"),
        ("a.xml.gz", gzip.compress(b"<rows/>"), "XML"),
    ],
    ids=range(7),
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, called):
    with pytest.raises(CtcError, match=rf"is .*{called}.*, which ctc does not read"):
        read(save(tmp_path, name, content))


def test_prodigys_rejections_are_no_labels_unless_it_asked_about_only_one(tmp_path):
    answers = ["accept", "reject", "accept", "ignore"] * 3
    records = [{"text": t, "label": tag, "answer": a} for (t, tag), a in zip(ROWS, answers, strict=True)]
    rows, _, warnings = read(save(tmp_path, "many.jsonl", as_jsonl(records)))
    assert rows == ROWS[::2]
    assert "skipped 3 with the answer 'reject', at line 2, 6, 10" in warnings
    rows, table, _ = read(save(tmp_path, "one.jsonl", as_jsonl(each | {"label": "TEA"} for each in records)))
    assert ([label for _, label in rows], len(table.skipped)) == (["accept", "reject", "accept"] * 3, 3)


@pytest.mark.parametrize(
    "record",
    [
        {"text": "a stale loaf", "label": [[2, 7, "STATE"]]},
        {"text": "a stale loaf", "entities": [{"label": "STATE", "start_offset": 2, "end_offset": 7}], "relations": []},
        {"text": "a stale loaf", "spans": [{"start": 2, "end": 7, "label": "X"}], "answer": "accept", "_input_hash": 1},
        ["a stale loaf", {"entities": [[2, 7, "STATE"]]}],
        studio("a stale loaf", {"result": [{"from_name": "ner", "value": {"start": 2, "end": 7, "labels": ["X"]}}]}),
    ],
)
def test_spans_are_refused_as_what_they_are(tmp_path, record):
    with pytest.raises(CtcError, match="labels spans within the text"):
        read(save(tmp_path, "spans.jsonl", as_jsonl([record] * 3)))


SETS = [(text, [label]) for text, label in ROWS] + [("Stale and cold", ["bread", "tea"]), ("Both", ["cake", "tea"])]
SEVERAL = {
    **{
        f"joined by {mark}": as_csv([HEADER, *((t, mark.join(own)) for t, own in SETS)])
        for mark in ("#", "|", ";", ", ")
    },
    "columns": as_csv(
        [("id", "text", *TOPICS), *((i, t, *(each in own for each in TOPICS)) for i, (t, own) in enumerate(SETS))]
    ),
    "studio": as_csv([HEADER, *((t, json.dumps({"choices": own}) if own[1:] else own[0]) for t, own in SETS)]),
    "lists": as_jsonl({"text": text, "labels": own} for text, own in SETS),
    "fasttext": "".join(f"{''.join(f'__label__{each} ' for each in own)}{text}\n" for text, own in SETS),
}


@pytest.mark.unchecked
@pytest.mark.parametrize("kind", SEVERAL)
def test_several_labels_are_counted_and_learned(tmp_path, quick, kind):
    path = save(tmp_path, "several", SEVERAL[kind])
    found = ctc.inspect(path)
    assert (found.rows, found.multi_label, found.labels) == (14, True, {"bread": 5, "cake": 5, "tea": 6})
    assert ctc.learn(tmp_path / "model", path, settings=quick).labels == ("bread", "cake", "tea")
    assert ctc.info(tmp_path / "model").tasks[0].multi_label
    assert len(ctc.inspect(path, reading=ctc.Reading(multi_label=False)).labels) == 5


def test_lists_of_labels_in_python_objects():
    numbers = datasets.Features(
        text=datasets.Value("string"), labels=datasets.List(datasets.ClassLabel(names=[*TOPICS]))
    )
    records = [{"text": text, "labels": own} for text, own in SETS]
    dataset = datasets.Dataset.from_list(records, numbers)
    frame = pd.DataFrame(records).assign(labels=lambda own: own.labels.map(pd.array).map(lambda each: each.to_numpy()))
    assert read(dataset)[0] == read(frame)[0] == [(text, *own) for text, own in SETS]


@pytest.mark.parametrize(
    "labels",
    [("Bread, rolls", "Tea", "Cake"), ("food#price", "drink#price", "food#taste"), ("1", "1,5", "5"), ("C#", "C")],
)
def test_a_label_that_merely_holds_a_separator_is_one_label_unless_the_flag_says_otherwise(labels):
    rows = [(text, labels[number % len(labels)]) for number, (text, _) in enumerate(ROWS)]
    assert read(rows)[0] == rows
    assert max(map(len, read(rows, multi_label=True)[1].label_sets)) == 1 + ("C#" not in labels)


def test_a_model_that_learned_combinations_is_still_scored_on_them(tmp_path, quick):
    path = save(tmp_path, "several.csv", SEVERAL["joined by #"])
    ctc.learn(tmp_path / "model", path, reading=ctc.Reading(multi_label=False), settings=quick)
    assert ctc.evaluate(tmp_path / "model", path).unseen_labels == ()
