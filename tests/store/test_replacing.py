"""Files that take the place of others: who may read them, and what a kill on the way leaves."""

import multiprocessing
import os
import signal
from itertools import count

import pytest

import ctc
from ctc import CtcError
from ctc.store.access import Access, grant
from ctc.store.exports import require_room, staging
from tests.store.test_durability import before_each_step
from tests.tiny import distinct_rows

pytestmark = [pytest.mark.unchecked, pytest.mark.skipif(os.name != "posix", reason="needs modes and fork")]
FILES = ("encoder.onnx", "predict.py", "tasks.json", "tasks.npz", "tokenizer.json")
LARGE = (*FILES, "encoder.onnx.data")


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in folder.iterdir()}


def export(out, content, names=FILES):
    with staging(out) as staged:
        for name in names:
            (staged / name).write_text(content)


def held(out):
    return {path.name: path.read_text() for path in out.iterdir() if path.is_file()}


@pytest.mark.parametrize("mode", [0o600, 0o660])
def test_every_save_keeps_a_models_modes(model, mode):
    for path in model.iterdir():
        path.chmod(mode)
    ctc.learn(model, distinct_rows(("sky",), 4, seed=1), name="things", update=True)
    ctc.relabel(model, "things", drop=["sky"])
    ctc.save(ctc.forget(ctc.load(model), "nature"), model, replace=True)
    assert modes(model) == {mode}


def test_a_new_tensor_file_is_as_private_as_the_most_private_one(model):
    for path in model.glob("*.safetensors"):
        path.chmod(0o600)
    ctc.learn(model, distinct_rows(rows=4), name="more", settings={"epochs": 1})
    assert {path.stat().st_mode & 0o777 for path in model.glob("*.safetensors")} == {0o600}


def test_a_groups_rights_do_not_pass_to_another_group(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    (file := tmp_path / "file").touch()
    monkeypatch.setattr(os, "chown", refuse)
    grant(file, Access(0o640, os.getuid(), file.stat().st_gid + 1))
    assert modes(tmp_path) == {0o600}


def test_an_export_keeps_the_modes_of_the_one_that_it_replaces(tmp_path):
    export(tmp_path, "old")
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    export(tmp_path, "new", LARGE)
    assert (modes(tmp_path), held(tmp_path)) == ({0o600}, dict.fromkeys(LARGE, "new"))


def test_a_second_export_to_one_folder_is_refused_and_spoils_nothing(tmp_path):
    with staging(tmp_path) as staged:
        (staged / "tasks.json").write_text("first")
        with pytest.raises(CtcError, match="Another process"):
            export(tmp_path, "second")
    assert held(tmp_path) == {"tasks.json": "first"}


@pytest.mark.parametrize(
    ("before", "after"),
    [(LARGE, FILES), *(pytest.param(*each, marks=pytest.mark.slow) for each in ((FILES, LARGE), ((), FILES)))],
)
def test_a_killed_export_never_mixes_files_and_the_next_one_clears_up(tmp_path, before, after):
    def killed(out, moment):
        steps = count()
        before_each_step(
            pytest.MonkeyPatch(), lambda *_: next(steps) == moment and os.kill(os.getpid(), signal.SIGKILL)
        )
        export(out, "new", after)

    own = {"notes.txt": "mine"} if before else {}
    old, new = dict.fromkeys(before, "old") | own, dict.fromkeys(after, "new") | own
    for moment in count():
        (out := tmp_path / str(moment) / ".staged-by-me").mkdir(parents=True)
        (out / "notes.txt").write_text("mine")
        for name, content in old.items():
            (out.parent / name).write_text(content)
        process = multiprocessing.get_context("fork").Process(target=killed, args=(out := out.parent, moment))
        process.start()
        process.join(60)
        answers = "tasks.json" in held(out)
        assert held(out) in (old, new) or not answers
        require_room(out, replace=answers)
        # Even an export that fails leaves a whole one, and nothing else.
        with pytest.raises(KeyboardInterrupt), staging(out):
            raise KeyboardInterrupt
        assert held(out) in (old, new)
        assert [path.name for path in out.iterdir() if path.is_dir()] == [".staged-by-me"]
        if process.exitcode == 0:
            break
    assert (moment > len(after), held(out)) == (True, new)
