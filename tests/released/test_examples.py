"""The examples of the README, the guide, and the pages on settings and experiments run as they stood."""

import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import ctc
from tests.released.manual import blocks, commands, json_lines, lacking, printed
from tests.released.stored import TOPICS, text

pytestmark = [pytest.mark.unchecked, pytest.mark.usefixtures("clone")]

# Each task's classes, and its text columns on the Hub.
BENCHMARKS = {
    "ag": (4, "text"),
    "yelp": (5, "text"),
    "amazon": (5, "title content"),
    "yahoo": (10, "question_title question_content best_answer"),
    "dbpedia": (14, "title content"),
    "imdb": (2, "text"),
    "sst2": (2, "sentence"),
    "mnli": (3, "premise hypothesis"),
    "rte": (2, "sentence1 sentence2"),
    "qqp": (2, "question1 question2"),
    "cb": (3, "premise hypothesis"),
    "boolq": (2, "passage question"),
    "multirc": (2, "paragraph question answer"),
    "wic": (2, "sentence1 sentence2 word"),
    "copa": (2, "premise question choice1 choice2"),
}


@pytest.fixture
def sample(clone):
    """`SAMPLE/` has made-up rows for each benchmark task."""
    rng = random.Random(0)
    for name, (classes, columns) in BENCHMARKS.items():
        Path("SAMPLE", name).mkdir(parents=True)
        for part, each in (("train", 4), ("test", 1)):
            labels = [*range(classes)] * each
            table = {column: [text(rng.sample([*TOPICS], 1), rng) for _ in labels] for column in columns.split()}
            table["topic" if name == "yahoo" else "label"] = labels
            pyarrow.parquet.write_table(pyarrow.table(table), f"SAMPLE/{name}/{part}.parquet")


def tasks_of(folder):
    return {task.name: task.labels for task in ctc.info(folder).tasks}


def test_the_readmes_commands_and_python_on_files_of_ones_own(capsys):
    _, update, _, own, _ = blocks("README.md", "sh")
    assert all(printed(capsys, command) for command in commands(update, own))
    exec(*blocks("README.md", "python"), {})
    assert [[*tasks_of(folder)] for folder in ("model", "tickets-model")] == [["tickets", "reviews"], ["tickets"]]
    assert "subscription" in tasks_of("model")["tickets"]


@pytest.mark.slow
def test_the_guides_commands(capsys):
    given = {command: printed(capsys, command) for command in commands(*blocks("docs/guide.md", "sh"))}
    assert [*tasks_of("model")] == ["tickets", "tags"]
    assert sorted(tasks_of("desk")["tickets"]) == ["account", "billing", "returns", "shipping"]
    every_task = json_lines(given["predict model/ examples/new.csv --task all --json"])
    assert [(each["index"], each["task"]) for each in every_task] == [
        (index, task) for index in range(5) for task in ("tickets", "reviews")
    ]
    assert Path("confusions.png").read_bytes().startswith(b"\x89PNG")


def test_the_guides_python():
    exec(blocks("docs/guide.md", "python")[0], names := {})
    assert [*names["report"].changes.added_labels] == ["subscription"]
    assert [*tasks_of("shop")] == ["tickets", "reviews"]
    assert {"shipping", "subscription"} < names["prediction"].probabilities.keys()


def test_the_guides_classifier():
    exec(blocks("docs/guide.md", "python")[1], names := {})
    assert "subscription" in names["classifier"].classes_
    assert "subscription" in ctc.info("fitted").tasks[0].labels


@pytest.mark.slow
@pytest.mark.usefixtures("sample")
def test_the_guides_config(capsys):
    Path("run.toml").write_text(*blocks("docs/guide.md", "toml"))
    result = json.loads(printed(capsys, "run --config run.toml --data-dir SAMPLE --json"))
    assert result["tasks"] == ["ag", "stars", "tickets"]


@pytest.mark.slow
def test_the_readmes_first_command(capsys):
    (command,) = commands(blocks("README.md", "sh")[0])
    assert len(json.loads(printed(capsys, f"{command} --json"))["tasks"]) == 4


@pytest.mark.slow
@pytest.mark.usefixtures("sample")
def test_the_readmes_benchmarks(capsys):
    listing, first, second, report, _ = commands(blocks("README.md", "sh")[4])
    assert [name for name in BENCHMARKS if name not in printed(capsys, listing)] == []
    for command in (first, second):
        printed(capsys, f"{command} --data-dir SAMPLE")
    assert tasks_of("runs/progprompt").keys() == BENCHMARKS.keys()
    assert all(name in printed(capsys, report) for name in ("infocomp", "progprompt"))


@pytest.mark.slow
@pytest.mark.usefixtures("sample")
def test_the_settings_pages_python_and_config(capsys):
    (code,) = blocks("docs/settings.md", "python")
    exec(code.replace("order=5,", "order=5, data_dir='SAMPLE',"), names := {})
    assert lacking(names["result"], "average forgetting to_json") == []
    # The config is the same run, which is therefore found finished.
    Path("run.toml").write_text(*blocks("docs/settings.md", "toml"))
    again = printed(capsys, "run --config run.toml --data-dir SAMPLE --out runs/order5 --json")
    assert json.loads(again) == json.loads(names["result"].to_json())


def test_the_sweep_in_python_and_the_files_that_it_leaves(capsys):
    exec(*blocks("docs/experiments.md", "python"), names := {})
    swept, report = names["swept"], ctc.report("runs/probe")
    assert (len(swept.results), len(swept.failures)) == (2, 0)
    assert {path.name for path in Path("runs/probe/results").iterdir()} == {f"{run}.json" for run in swept.results}
    assert all("probe" in each for each in (str(report), report.to_latex(), report.to_csv()))
    assert all(
        "probe" in printed(capsys, f"report runs/probe --format {each}") for each in ("markdown", "latex", "csv")
    )


@pytest.mark.slow
@pytest.mark.usefixtures("sample")
def test_a_grid_of_ones_own_and_its_report(capsys):
    Path("grid.toml").write_text(*blocks("docs/experiments.md", "toml"))
    printed(capsys, "sweep grid.toml --out runs/own --data-dir SAMPLE --epochs 1 --keep-models")
    runs = {path.stem for path in Path("runs/own/results").glob("*.json")}
    assert (len(runs), {path.parent.name for path in Path("runs/own/models").glob("*/manifest.json")}) == (9, runs)
    printed(capsys, "report runs/own --out report/")
    ctc.report("runs/own").save("saved")
    for folder in ("report", "saved"):
        assert {path.suffix for path in Path(folder).iterdir()} >= {".md", ".tex", ".csv", ".html", ".png"}
    assert "<html" in ctc.report("runs/own").to_html()
    assert "<html" in printed(capsys, "report runs/own --format html")


@pytest.mark.slow
@pytest.mark.usefixtures("roomy_backbones")
@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("sweep standard", 120),
        ("sweep long", 189),
        ("sweep ablations", 126),
        ("sweep study", 186),
        ("sweep uneven", 4),
        (*commands(blocks("docs/experiments.md", "sh")[1]), 9),
    ],
)
def test_a_shipped_grid_has_its_runs(capsys, command, runs):
    assert f"{runs} runs" in printed(capsys, f"{command} --dry-run")


@pytest.mark.slow
def test_the_class_incremental_runs(capsys):
    rng, topics = random.Random(0), [*TOPICS]
    Path("banking77").mkdir()
    for part in ("train", "test"):
        rows = (f"{text([topics[label % 4]], rng)},intent{label}\n" for label in range(14) for _ in range(4))
        Path(f"banking77/{part}.csv").write_text("text,label\n" + "".join(rows))
    for command in commands(blocks("docs/experiments.md", "sh")[2]):
        result = json.loads(printed(capsys, f"{command} --json"))
        assert len(result["accuracies"]) == 7
        assert result["average_incremental_accuracy"] == pytest.approx(sum(result["accuracies"]) / 7)
