"""learn, predict, eval, inspect, info and forget."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ctc
from ctc import CtcError
from ctc.events import Progress
from ctc_cli.progress import show_progress
from tests.command import invoke, spawn
from tests.tiny import toy_rows, write_csv


def test_learn_reports_its_columns_and_scores(capsys, checkpoint, tmp_path):
    file = write_csv(tmp_path / "shop.csv", toy_rows())
    outcome = invoke(capsys, "learn", tmp_path / "model", file, "--backbone", checkpoint(), "--epochs", 1)
    assert "text in 'text', label in 'label'" in outcome.err
    for expected in ("Learned 'shop'", "Macro-F1", "Majority baseline", "class statistics under the trained prompt"):
        assert expected in outcome.out


def test_learn_and_info_say_when_texts_are_kept(capsys, checkpoint, tmp_path, model):
    file, kept = write_csv(tmp_path / "shop.csv", toy_rows()), tmp_path / "kept"
    outcome = invoke(capsys, "learn", kept, file, "--backbone", checkpoint(), "--epochs", 1, "--method", "replay")
    assert "replay keeps 2 training texts" in outcome.err
    assert "keeps training texts: 2 of shop" in invoke(capsys, "info", kept).out
    told = invoke(capsys, "info", model).out
    assert ("things" in told, "keeps" in told) == (True, False)


def test_the_json_of_each_command(capsys, model, tmp_path):
    file = write_csv(tmp_path / "new.csv", [*toy_rows(rows=3, seed=5), ("", "fruit")])

    def printed(*arguments):
        return [json.loads(line) for line in invoke(capsys, *arguments, "--json").out.splitlines()]

    predictions, keys = printed("predict", model, file, "--task", "things"), {"task", "label", "probabilities"}
    assert [{*each} for each in predictions] == [keys] * 6 + [{*keys, "empty"}]
    assert {"accuracy", "macro_f1", "rows"} <= printed("eval", model, file, "--task", "things")[0].keys()
    expected = {"rows": 6, "text_columns": ["text"], "label_column": "label", "labels": {"fruit": 3, "tools": 3}}
    assert {**expected, "skipped": 1}.items() <= printed("inspect", file)[0].items()
    assert [task["name"] for task in printed("info", model)[0]["tasks"]] == ["things", "nature"]


def test_csv_keeps_the_columns_and_disarms_formulas(capsys, model, tmp_path):
    rows = [("-7", '=HYPERLINK("x") apple pear', "0.5"), ("8", "@saw,\nhammer", "+1+1"), ("9", "", "")]
    file = write_csv(tmp_path / "new.csv", rows, ("=id", "text", "probability"))
    header, *written = csv.reader(io.StringIO(invoke(capsys, "predict", model, file, "--task", "things", "--csv").out))
    assert header == ["'=id", "text", "probability", "predicted_task", "predicted_label", "probability_", "note"]
    assert [row[:3] for row in written] == [
        ["-7", '\'=HYPERLINK("x") apple pear', "0.5"],
        ["8", "'@saw,\nhammer", "'+1+1"],
        ["9", "", ""],
    ]


def test_names_and_labels_are_neither_paths_nor_markup(capsys, model, tmp_path):
    name, odd = "../[bold]up[/x]", {"fruit": "[/red]:smile:", "tools": "../\x1b[2Jwipe"}
    file = write_csv(tmp_path / "odd.csv", [(text, odd[label]) for text, label in toy_rows()])
    mislabelled = write_csv(tmp_path / "test.csv", [(text, odd["fruit"]) for text, _ in toy_rows(seed=1)])
    commands = [
        ("inspect", file),
        ("learn", model, file, "--name", name, "--test", mislabelled),
        ("info", model),
        ("predict", model, file, "--task", name),
        ("eval", model, file, "--task", name),
    ]
    for outcome in (invoke(capsys, *command) for command in commands):
        assert outcome.code == 0
        assert "[/red]:smile:" in outcome.out
        assert "\x1b" not in outcome.out + outcome.err
    assert name in invoke(capsys, "forget", model, name).out
    assert {path.name for path in tmp_path.iterdir()} == {"model", "odd.csv", "test.csv"}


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


@pytest.mark.slow
def test_predict_answers_before_its_input_ends(model):
    with spawn("predict", model, "--task", "things", "--json") as process:
        process.stdin.write(f"{'apple , pear and plum ' * 4}\n" * 2000)
        process.stdin.flush()
        first = process.stdout.readline()
        process.stdin.close()
        assert 1 + len(process.stdout.readlines()) == 2000
    assert json.loads(first)["label"] == "fruit"


def predicted(capsys, model, path, *flags):
    outcome = invoke(capsys, "predict", model, path, "--json", *flags)
    return [json.loads(line) for line in outcome.out.splitlines()], outcome.err


def test_rows_with_no_text_stay_and_are_marked(capsys, model, tmp_path):
    file = write_csv(tmp_path / "new.csv", [(1, "apple"), (2, " "), (3, "")], ("id", "text"))
    rows, warnings = predicted(capsys, model, file, "--task", "things")
    assert ([each.get("empty") for each in rows], "2 of 3 rows have no text" in warnings) == ([None, True, True], True)
    assert invoke(capsys, "predict", model, file, "--task", "things", "--csv").out.endswith("3,,things,,,\r\n")


def test_a_task_key_counts_however_late_it_comes_and_a_misspelled_task_is_named(capsys, model, tmp_path):
    records = [{"message": "apple pear"}] * 1001 + [{"message": "apple pear", "task": "nature"}]
    (tmp_path / "late.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert [each["task"] for each in predicted(capsys, model, tmp_path / "late.jsonl")[0][-2:]] == ["things", "nature"]
    with pytest.raises(ctc.CtcError, match="line 1002: the key 'task' comes too late"):
        list(ctc.predict(model, iter(records)))
    with pytest.warns(UserWarning, match="line 1002: the new key 'id' is ignored"):
        list(ctc.predict(model, iter([*records[:-1], {"message": "apple pear", "id": 7}])))
    file = write_csv(tmp_path / "typo.csv", [("apple", "Things")], ("text", "task"))
    assert "'Things' is none of the model's tasks: things, nature" in predicted(capsys, model, file)[1]


@pytest.mark.parametrize("mark", ",;|\t")
def test_a_text_with_an_unquoted_delimiter_is_read_as_it_was(model, tmp_path, mark):
    texts = [*["my apple"] * 9, f"the saw{mark}again"]
    (file := tmp_path / "new.csv").write_text(f"id{mark}text\n" + "".join(f"7{mark}{text}\n" for text in texts))
    with pytest.warns(UserWarning, match="line 11: too many cells"):
        assert [each.texts[0] for each in ctc.predict(model, file, task="things")] == texts


def test_lines_that_may_be_whole_texts_are_not_split_in_silence(capsys, model, tmp_path):
    lines = ["Hi, my old apple", "Well, the new saw", "So, a very old pear"]
    (file := tmp_path / "new.csv").write_text("\n".join(lines))
    assert [each.texts[0] for each in ctc.predict(model, file, task="things")] == lines
    file.write_text("\n".join(lines).replace(", ", ","))
    _, warnings = predicted(capsys, model, file, "--task", "things", "--no-header")
    assert "If each line is one text, pass --delimiter none" in warnings


def test_a_text_in_place_of_a_file_is_refused_before_torch_loads(model):
    script = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules)); import runpy; "
    script += "runpy.run_module('ctc_cli', run_name='__main__')"
    ended = subprocess.run(
        [sys.executable, "-c", script, "predict", model, "I lost my card"], capture_output=True, text=True
    )
    assert (ended.stdout, "echo TEXT | ctc predict" in ended.stderr) == ("False\n", True)
    with pytest.raises(CtcError, match="put it in a list"):
        next(ctc.predict(model, "I lost my card " * 99))


def test_csv_passes_no_escape_character_to_a_terminal(capsys, model, tmp_path, monkeypatch):
    file = write_csv(tmp_path / "new.csv", [("apple \x1b[2J pear",)], ("text",))
    assert "\x1b" in invoke(capsys, "predict", model, file, "--csv").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "apple \\x1b[2J pear" in invoke(capsys, "predict", model, file, "--csv").out


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_on_stdout_gets_a_short_message(checkpoint, tmp_path):
    command = [sys.executable, "-m", "ctc_cli", "inspect", write_csv(tmp_path / "a.csv", toy_rows()), "--json"]
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*command, "--backbone", checkpoint()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr.splitlines()[-1][:31]) == (1, "Error: Cannot write the output ")


def test_a_bar_starts_again_when_its_stage_has_another_total():
    with show_progress() as display:
        for event in (Progress("scoring", 40, 40), Progress("scoring", 400, 400)):
            display(event)
    assert display.bar.tasks[1].total == 400


def test_learn_doubts_a_score_from_a_few_rows_and_lists_no_perfect_class_as_weak(capsys, checkpoint, tmp_path):
    file = write_csv(tmp_path / "shop.csv", toy_rows())
    test = write_csv(tmp_path / "test.csv", [("apple pear plum grape", "fruit"), ("saw drill nail hammer", "tools")])
    shown = invoke(capsys, "learn", tmp_path / "model", file, "--backbone", checkpoint(), "--test", test).out
    assert re.search(r"Test +2 +100.0", shown)
    assert ("could be anywhere from 34 to 100" in shown, "Weakest" in shown) == (True, False)


@pytest.mark.parametrize("command", ["predict", "review", "eval"])
@pytest.mark.parametrize("given", ["its name", "a link", "stdin"])
def test_a_command_does_not_write_into_the_file_that_it_reads(capsys, model, tmp_path, command, given):
    file, link = write_csv(tmp_path / "new.csv", toy_rows(rows=2)), tmp_path / "link.csv"
    link.hardlink_to(file)
    before, name = file.read_bytes(), {"its name": file, "a link": link, "stdin": "-"}[given]
    with file.open() as stdin, file.open("a") as stdout, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        outcome = invoke(capsys, command, model, name, "--task", "things", "--json")
    assert (outcome.code, "Send it to another file" in outcome.err, file.read_bytes()) == (1, True, before)
