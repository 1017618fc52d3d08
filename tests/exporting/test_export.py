"""One export, of a model with every kind of task. Tracing takes many seconds, so most tests share it."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ctc
from ctc import CtcError
from ctc.exporting import copying, tasks
from ctc.prediction.answers import as_json
from ctc.statistics.arrays import flattened
from tests import tiny
from tests.cli.test_start import imported
from tests.command import invoke
from tests.exporting.comparing import TEXTS, assert_alike, assert_answers_alike, predict_of
from tests.serving.test_server import predictions, serving

pytestmark = pytest.mark.unchecked


@pytest.fixture(scope="module")
def folders(tmp_path_factory, quick, shared_traces):
    model, out = (tmp_path_factory.mktemp("export") / name for name in ("model", "out"))
    rows, others = tiny.distinct_rows(rows=8), tiny.distinct_rows(("pets", "sky"), 8)
    both = [(a, b, one, other) for (a, one), (b, other) in zip(rows, others[::2] + others[1::2], strict=True)]
    ctc.learn(model, [{"text": a, "label": one} for a, one in rows], name="things", settings=quick | {"max_length": 16})
    ctc.learn(
        model,
        [{"left": a, "right": b, "label": other} for a, b, _, other in both],
        name="pairs",
        reading=ctc.Reading(text=("left", "right")),
        template="{right} [SEP] [MASK] , {left}",
        settings=quick | {"max_length": 16, "pieces": 3, "updatable": False},
    )
    tags = [{"text": f"{a} {b}", "label": [one, other]} for a, b, one, other in both]
    # Its prompt is deeper than the others.
    ctc.learn(model, tags, name="tags", settings=quick | {"effort": "best"})
    return model, out, ctc.export(model, out)


def run(out, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["predict.py", *map(str, arguments)])
        runpy.run_path(str(out / "predict.py"), run_name="__main__")


def test_the_export_answers_as_the_model_does(folders):
    model, out, report = folders
    assert (report.tasks, report.largest_difference < 1e-4) == (("things", "pairs", "tags"), True)
    assert {path.name for path in out.iterdir()} == {
        *("ctc-runtime.zip", "encoder.onnx", "predict.py", "tasks.json", "tasks.npz", "tokenizer.json")
    }
    assert_answers_alike(ctc.load(model), out)


def test_it_decides_as_the_model_does_by_stored_defaults_and_by_options(folders, tmp_path, capsys):
    rows = [(text, f"all:{label}") for text, label in tiny.distinct_rows(rows=40)]
    model = shutil.copytree(folders[0], tmp_path / "model")
    ctc.learn(model, rows, name="tree", levels=":", settings={"effort": "quick"})
    ctc.defaults(model, "tree", min_accuracy=0.9, cost={"all:fruit": 3})
    out = shutil.copytree(folders[1], tmp_path / "out")
    tasks.write_tasks(ctc.load(model), out)
    options = {"rates": {"all:tools": 0.2}, "top": 2, "explain": True}
    given = predict_of(out)(TEXTS[:12], "tree", **options)
    expected = [*map(as_json, ctc.predict(model, TEXTS[:12], task="tree", **options))]
    weights = [[sum(e["weight"] for e in each.pop("because")) for each in own] for own in (given, expected)]
    assert (weights[0], max(weights[1]) > 1) == (pytest.approx(weights[1], abs=1e-2), True)
    assert_alike(given, expected)
    assert {"abstained", "levels", "top"} <= given[0].keys()
    (tmp_path / "new.txt").write_text("saw drill")
    run(out, tmp_path / "new.txt", "--task=tree", "--cost=all:fruit=1e30", "--min-accuracy=0")
    assert json.loads(capsys.readouterr().out)["levels"] == ["all", "all:fruit"]


def test_it_holds_no_path_of_this_machine(folders):
    places = (Path(ctc.__file__).parent, Path(torch.__file__).parent, folders[0].parent.parent)
    assert not any(os.fsencode(place) in path.read_bytes() for path in folders[1].iterdir() for place in places)


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("lines.txt", "my apple\n\nthe cat and dog\r\nsaw", ["--task", "things"]),
        ("rows.csv", '\ufeffid;Text\r\n1;"old\nhammer; saw"\r\n2;\r\n\r\n3;moon\r\n', ["--flag-below", "0.3"]),
        ("pairs.tsv", "right\tleft\ncat\tmy pear\n", ["--task", "pairs"]),
        ("routed.csv", "task,text\ntags,apple rain\n,pear\nthings,saw\n", []),
        ("chores.csv", "task,text\nwash up,apple rain\n", []),
        ("other.csv", "id,remark\n1,this is my old saw\n2,it was some pear\n", ["--task", "things"]),
        ("named.csv", "a,b\nmy plum,the nail\n", ["--text", "b", "--task", "things", "--task", "tags"]),
        ("blank.csv", "text\nmy apple\n\nthe old saw\n", ["--task", "things"]),
        ("twice.csv", "text,Text\nmy apple,saw\nthe hammer,pear\n", ["--task", "things"]),
        ("short.csv", "id,text,note\n1,apple,the man said to saw it\n2,saw,he had a pear today\n", []),
        ("title.csv", "Weekly export,\nid,text\n0,my apple\n1,the saw\n", ["--task", "things"]),
        ("spare.csv", "id,text\n1,my apple, my pear\n2,saw\n3,nail\n", ["--task", "things"]),
        (
            "rows.json",
            '[{"id": 1, "text": "my apple"},\n {"id": 2, "text": "saw \\ud83d"}]',
            ["--task", "things", "--task", "tags"],
        ),
        ("rows.jsonl", '{"text": "my apple"}\n{"text": null}\n', []),
        ("bare.csv", "text^1\nsaw^2\n", ["--no-header", "--delimiter", "^", "--text", "1", "--task", "things"]),
    ],
)
def test_the_command_prints_the_lines_of_ctc_predict(folders, tmp_path, capsys, name, content, flags):
    (file := tmp_path / name).write_bytes(content.encode())
    expected = invoke(capsys, "predict", folders[0], file, "--json", *flags).out.splitlines()
    run(folders[1], file, *flags)
    assert_alike([*map(json.loads, capsys.readouterr().out.splitlines())], [*map(json.loads, expected)])


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (b"text\ncaf\xe9\n", [], "--encoding"),
        ("text\nmy apple\n".encode("utf-16-le"), [], "--encoding utf-16-le"),
        (b"a,b\nx,y\n", [], "Pass --text.* 'a', 'b'"),
        (b'id,text\n1,"x\n2,y,z\n', [], "line 2: a quote is misplaced"),
        (b"PK\3\4", [], "needs the Python module python_calamine"),
        (b"text\nx\n", ["--task", "pairs", "--text", "text"], "reads 2 columns"),
        (b"text\nx\n", ["--flag-below", "5"], "from 0 to 1"),
        (b"text\nx\n", ["--task", "thing"], "Choose from: things"),
    ],
)
def test_the_command_names_what_is_wrong(folders, tmp_path, monkeypatch, content, flags, message):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    (file := tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run(folders[1], file, *flags)


def test_the_module_reads_any_cell_as_ctc_does(folders):
    texts = ["saw \ud83d", None, float("nan"), 12]
    expected = [as_json(each) for each in ctc.predict(folders[0], [{"text": text} for text in texts], task="things")]
    assert_alike(predict_of(folders[1])(texts, "things"), expected)


def test_it_needs_only_its_three_libraries(folders):
    script = f"""
import runpy, sys
allowed = {{"numpy", "onnxruntime", "tokenizers", *sys.stdlib_module_names}}
class OnlyThose:
    def find_spec(name, path=None, target=None):
        if name.split(".")[0] not in allowed and not name.startswith("ctc_"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, OnlyThose)
runpy.run_path({str(folders[1] / "predict.py")!r}, run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script, "--task", "things"], input=b"my apple\n", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout)["label"] == "fruit"


def test_exports_from_two_versions_of_ctc_each_run_their_own_code(folders, tmp_path, monkeypatch):
    source = shutil.copytree(Path(ctc.__file__).parent, tmp_path / "ctc", ignore=shutil.ignore_patterns("__pycache__"))
    (source / "prediction" / "novelty.py").write_text("def as_json(answer):\n    return 'new'\n")
    with (source / "prediction" / "answers.py").open("a") as file:
        file.write("from ctc.prediction.novelty import as_json\n")
    monkeypatch.setattr(copying, "_ROOT", source)
    copying.write_code(newer := shutil.copytree(folders[1], tmp_path / "newer"))
    path, old, new = [*sys.path], predict_of(folders[1]), predict_of(newer)
    assert (old(["my apple"], "things")[0]["label"], new(["my apple"], "things"), sys.path) == ("fruit", ["new"], path)


def test_int8_is_smaller_and_replaces_an_export_only_if_asked(folders, tmp_path, capsys):
    # As an export from before there was a copy of ctc's code.
    out = shutil.copytree(folders[1], tmp_path / "out", ignore=shutil.ignore_patterns("*.zip"))
    (out / "predict.py").write_text("raise NotImplementedError")
    assert "--replace" in invoke(capsys, "export", folders[0], out, "--int8").err
    outcome = invoke(capsys, "export", folders[0], out, "--int8", "--replace")
    assert (outcome.code, "Exported things, pairs, tags" in outcome.out) == (0, True), outcome.err
    assert (out / "encoder.onnx").stat().st_size < (folders[1] / "encoder.onnx").stat().st_size
    small, full = (predict_of(each)(TEXTS, "things") for each in (out, folders[1]))
    gaps = np.subtract(*([each["probabilities"]["fruit"] for each in answers] for answers in (small, full)))
    assert 0 < np.abs(gaps).mean() < 0.1
    predict = predict_of(out)
    assert_alike([predict([text], "things")[0] for text in TEXTS], small)


@pytest.mark.parametrize("chosen", [None, "0"])
def test_onnx_runtimes_telemetry_is_off_before_it_starts_unless_the_user_has_chosen(tmp_path, monkeypatch, chosen):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen or "")
    if not chosen:
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with pytest.raises(CtcError, match="not a model"):
        ctc.export(tmp_path / "none", tmp_path / "out")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == (chosen or "1")


@pytest.mark.slow
def test_nothing_imports_onnx_runtime_before_an_export_begins(folders):
    script = "import sys, ctc; ctc.export, ctc.load(sys.argv[1]); sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, folders[0]]).returncode == 0


def test_an_export_that_differs_is_not_kept(folders, tmp_path, monkeypatch):
    def skewed(tree):
        return {
            name: each + np.arange(len(each)) if name.endswith("scorer.bias") else each
            for name, each in flattened(tree).items()
        }

    monkeypatch.setattr(tasks, "flattened", skewed)
    old = shutil.copytree(folders[1], tmp_path / "old")
    for out in (tmp_path / "new", old):
        with pytest.raises(CtcError, match="differs from the model"):
            ctc.export(folders[0], out, replace=True)
    assert [*tmp_path.iterdir()] == [old]
    assert {p.name: p.read_bytes() for p in old.iterdir()} == {p.name: p.read_bytes() for p in folders[1].iterdir()}


def test_what_cannot_be_exported_is_refused_before_any_work(quick, model, tmp_path, monkeypatch):
    tuned = tmp_path / "tuned"
    ctc.learn(tuned, tiny.toy_rows(rows=4), name="things", settings=quick | tiny.small("finetune", None))
    loaded = ctc.load(model)
    monkeypatch.setattr("ctc.api.export.load_backbone", None)
    for source, out, message in [
        (tuned, tmp_path / "out", "method finetune cannot be exported"),
        (replace(loaded, state=replace(loaded.state, tasks=())), tmp_path / "out", "no tasks"),
        (model, model, "holds other files"),
    ]:
        with pytest.raises(CtcError, match=message):
            ctc.export(source, out)
    assert not (tmp_path / "out").exists()


def test_ctc_itself_runs_an_export_with_no_torch_and_none_of_its_code(folders, tmp_path):
    model, out = folders[0], shutil.copytree(folders[1], tmp_path / "out")
    for name in ("predict.py", "ctc-runtime.zip"):
        (out / name).write_text("raise SystemExit")
    file = tiny.write_csv(tmp_path / "rows.csv", rows := tiny.toy_rows(rows=5, seed=3))
    said, modules = imported(("predict", out, file, "--json"), ("eval", out, file, "--task", "things"))
    expected = ctc.evaluate(model, rows, task="things")
    assert (said.count('"probabilities"') >= 10, str(expected) in said, "torch" in modules) == (True, True, False)
    assert ctc.evaluate(out, rows, task="things").classes == expected.classes


def test_the_cascade_of_an_export_is_the_models(folders):
    # The last text has no term, so it needs the encoder.
    texts = [*(text for text, _ in tiny.toy_rows(seed=3)), "?"]
    options = {"task": "things", "cascade": True, "max_loss": 50}
    own, exported = ([*ctc.predict(each, texts, **options)] for each in folders[:2])
    assert [(each.label, each.by_tokens) for each in exported] == [(each.label, each.by_tokens) for each in own]
    assert {each.by_tokens for each in own} == {True, False}


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("tasks.json", '{"tasks": []}', (), "another version of ctc"),
        ("encoder.onnx", "junk", (), "will not load"),
        ("notes.txt", "", ("--precision", "bf16"), "Leave out --precision"),
    ],
)
def test_an_export_that_cannot_run_as_asked_is_refused(capsys, folders, tmp_path, name, content, flags, message):
    (shutil.copytree(folders[1], tmp_path / "out") / name).write_text(content)
    outcome = invoke(capsys, "predict", tmp_path / "out", tiny.write_csv(tmp_path / "a.csv", tiny.toy_rows()), *flags)
    assert (outcome.code, message in outcome.err) == (1, True)


@pytest.mark.slow
def test_the_server_takes_an_export_and_a_cascade_that_a_request_may_turn_off(folders):
    texts = [text for text, _ in tiny.toy_rows(seed=3)]
    with serving(folders[1], "--cascade", "--max-loss", 50) as (_, client):
        for asked in ({}, {"cascade": False}):
            expected = ctc.predict(folders[1], texts, task="things", **asked or {"cascade": True, "max_loss": 50})
            found = predictions(client, texts=texts, task="things", **asked)
            assert [(e["label"], "by_tokens" in e) for e in found] == [(e.label, e.by_tokens) for e in expected]
