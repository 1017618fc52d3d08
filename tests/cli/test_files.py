"""learn, predict, eval, inspect, info and forget."""

import csv
import io
import json

import pytest

from tests.command import invoke, spawn
from tests.tiny import toy_rows, write_csv


def test_learn_reports_its_columns_and_scores(capsys, checkpoint, tmp_path):
    file = write_csv(tmp_path / "shop.csv", toy_rows())
    outcome = invoke(capsys, "learn", tmp_path / "model", file, "--backbone", checkpoint(), "--epochs", 1)
    assert "text in 'text', label in 'label'" in outcome.err
    for expected in ("Learned 'shop'", "Macro-F1", "Majority baseline", "Weakest classes", "were cut"):
        assert expected in outcome.out


def test_learn_and_info_say_when_texts_are_kept(capsys, checkpoint, tmp_path, model):
    file, kept = write_csv(tmp_path / "shop.csv", toy_rows()), tmp_path / "kept"
    outcome = invoke(capsys, "learn", kept, file, "--backbone", checkpoint(), "--epochs", 1, "--method", "replay")
    assert "replay keeps 2 training texts" in outcome.err
    assert "keeps training texts: 2 of shop" in invoke(capsys, "info", kept).out
    assert "keeps" not in invoke(capsys, "info", model).out


def test_the_json_of_each_command(capsys, model, tmp_path):
    file = write_csv(tmp_path / "new.csv", [*toy_rows(rows=3, seed=5), ("", "fruit")])

    def printed(*arguments):
        return [json.loads(line) for line in invoke(capsys, *arguments, "--json").out.splitlines()]

    predictions = printed("predict", model, file, "--task", "things")
    assert [{*each} for each in predictions] == [{"task", "label", "probabilities"}] * 7
    assert {"accuracy", "macro_f1", "rows"} <= printed("eval", model, file, "--task", "things")[0].keys()
    expected = {"rows": 6, "text_columns": ["text"], "label_column": "label", "labels": {"fruit": 3, "tools": 3}}
    assert {**expected, "skipped": 1}.items() <= printed("inspect", file)[0].items()
    assert [task["name"] for task in printed("info", model)[0]["tasks"]] == ["things", "nature"]


def test_csv_keeps_the_columns_and_disarms_formulas(capsys, model, tmp_path):
    rows = [("-7", '=HYPERLINK("x") apple pear', "0.5"), ("8", "@saw,\nhammer", "+1+1"), ("9", "", "")]
    file = write_csv(tmp_path / "new.csv", rows, ("=id", "text", "probability"))
    header, *written = csv.reader(io.StringIO(invoke(capsys, "predict", model, file, "--task", "things", "--csv").out))
    assert header == ["'=id", "text", "probability", "predicted_task", "predicted_label", "probability_"]
    assert [row[:3] for row in written] == [
        ["-7", '\'=HYPERLINK("x") apple pear', "0.5"],
        ["8", "'@saw,\nhammer", "'+1+1"],
        ["9", "", ""],
    ]


def test_names_and_labels_are_neither_paths_nor_markup(capsys, model, tmp_path):
    name, odd = "../[bold]up[/x]", {"fruit": "[/red]:smile:", "tools": "../\x1b[2Jwipe"}
    file = write_csv(tmp_path / "odd.csv", [(text, odd[label]) for text, label in toy_rows()])
    commands = [
        ("inspect", file),
        ("learn", model, file, "--name", name),
        ("info", model),
        ("predict", model, file, "--task", name),
        ("eval", model, file, "--task", name),
    ]
    for outcome in (invoke(capsys, *command) for command in commands):
        assert outcome.code == 0
        assert "[/red]:smile:" in outcome.out
        assert "\x1b" not in outcome.out + outcome.err
    assert name in invoke(capsys, "forget", model, name).out
    assert {path.name for path in tmp_path.iterdir()} == {"model", "odd.csv"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict MODEL absent.csv --task things", "Cannot read absent.csv"),
        ("predict MODEL FILE --task thing", "Did you mean 'things'"),
        ("predict absent FILE", "is not a model"),
        ("eval MODEL FILE", "Pass --task with one of: things, nature"),
        ("forget MODEL other", "Unknown task 'other'"),
        ("learn FILE MODEL", "is a file, and a model is a folder"),
        ("learn MODEL FILE --label kind", "no column 'kind'"),
    ],
)
def test_bad_input_gets_a_short_message(capsys, model, tmp_path, arguments, message):
    paths = {"MODEL": model, "FILE": write_csv(tmp_path / "new.csv", toy_rows())}
    outcome = invoke(capsys, *(paths.get(word, word) for word in arguments.split()))
    assert outcome.code == 1
    assert message in outcome.err


def test_predict_answers_before_its_input_ends(model):
    with spawn("predict", model, "--task", "things", "--json", stdin=-1) as process:
        process.stdin.write(f"{'apple , pear and plum ' * 4}\n" * 2000)
        process.stdin.flush()
        first = process.stdout.readline()
        process.stdin.close()
        assert 1 + len(process.stdout.readlines()) == 2000
    assert json.loads(first)["label"] == "fruit"
