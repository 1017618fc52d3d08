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
from ctc.exporting import graph, tasks
from ctc.exporting import predict as exported
from ctc.heads.linear import head_of
from tests import tiny
from tests.command import invoke
from tests.exporting.comparing import TEXTS, assert_alike, assert_answers_alike

pytestmark = pytest.mark.unchecked


@pytest.fixture(scope="module")
def folders(tmp_path_factory, quick):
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
    ctc.learn(model, tags, name="tags", settings={"device": "cpu"})
    return model, out, ctc.export(model, out)


@pytest.fixture
def traced(folders, monkeypatch):
    """The model, with the graph that it has already given in place of a new trace."""
    monkeypatch.setattr(graph, "write_encoder", lambda _, __, path, words: shutil.copy(folders[1] / path.name, path))
    return folders[0]


def run(out, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["predict.py", *map(str, arguments)])
        runpy.run_path(str(out / "predict.py"), run_name="__main__")


def test_the_export_answers_as_the_model_does(folders):
    model, out, report = folders
    assert (report.tasks, report.largest_difference < 1e-4) == (("things", "pairs", "tags"), True)
    assert {path.name for path in out.iterdir()} == {
        *("encoder.onnx", "predict.py", "tasks.json", "tasks.npz", "tokenizer.json")
    }
    assert_answers_alike(ctc.load(model), out)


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
        (b"a,b\nx,y\n", [], "Pass --text .* a, b"),
        (b"id,text\n1,x,y\n", [], "Line 2 has more cells"),
        (b'id,text\n1,"x\n', [], "Check its quotes"),
        (b"text\nx\n", ["--task", "pairs", "--text", "text"], "reads left and right"),
        (b"text\nx\n", ["--task", "thing"], "Choose from: things"),
    ],
)
def test_the_command_names_what_is_wrong(folders, tmp_path, content, flags, message):
    (file := tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run(folders[1], file, *flags)


def test_it_runs_where_ctc_and_torch_cannot_be_imported(folders, tmp_path):
    for name in ("ctc", "torch", "transformers", "scipy", "onnx"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    command = [sys.executable, folders[1] / "predict.py", "--task", "things"]
    done = subprocess.run(command, input=b"my apple\n", capture_output=True, env=os.environ | {"PYTHONPATH": tmp_path})
    assert json.loads(done.stdout)["label"] == "fruit", done.stderr


def test_int8_is_smaller_and_replaces_an_export_only_if_asked(traced, folders, tmp_path, capsys):
    out = shutil.copytree(folders[1], tmp_path / "out")
    assert "--replace" in invoke(capsys, "export", traced, out, "--int8").err
    outcome = invoke(capsys, "export", traced, out, "--int8", "--replace")
    assert (outcome.code, "Exported things, pairs, tags" in outcome.out) == (0, True), outcome.err
    assert (out / "encoder.onnx").stat().st_size < (folders[1] / "encoder.onnx").stat().st_size
    small, full = (exported.predict(exported.load(each), TEXTS, "things") for each in (out, folders[1]))
    gaps = np.subtract(*([each["probabilities"]["fruit"] for each in answers] for answers in (small, full)))
    assert 0 < np.abs(gaps).mean() < 0.1
    loaded = exported.load(out)
    assert_alike([exported.predict(loaded, [text], "things")[0] for text in TEXTS], small)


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


def test_an_export_that_differs_is_not_kept(traced, folders, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "head_of", lambda tensors: replace(head_of(tensors), bias=torch.tensor([0.0, 3.0])))
    old = shutil.copytree(folders[1], tmp_path / "old")
    for out in (tmp_path / "new", old):
        with pytest.raises(CtcError, match="differs from the model"):
            ctc.export(traced, out, replace=True)
    assert [*tmp_path.iterdir()] == [old]
    assert {p.name: p.read_bytes() for p in old.iterdir()} == {p.name: p.read_bytes() for p in folders[1].iterdir()}


def test_what_cannot_be_exported_is_refused_before_any_work(quick, model, tmp_path, monkeypatch):
    tuned = tmp_path / "tuned"
    ctc.learn(tuned, tiny.toy_rows(rows=4), name="things", settings=quick | tiny.small("finetune", None))
    loaded = ctc.load(model)
    monkeypatch.setattr("ctc.api.export.as_model", None)
    for source, out, message in [
        (tuned, tmp_path / "out", "method finetune cannot be exported"),
        (replace(loaded, state=replace(loaded.state, tasks=())), tmp_path / "out", "no tasks"),
        (model, model, "holds other files"),
    ]:
        with pytest.raises(CtcError, match=message):
            ctc.export(source, out)
    assert not (tmp_path / "out").exists()
