"""Models that the generic adapter trained keep to it. Never regenerate their files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import ctc
from ctc.store.manifest import MANIFEST, encode_manifest, read_manifest
from tests.tiny import toy_rows

SAVED = Path(__file__).parents[1] / "saved"
EXPECTED = json.loads((SAVED / "generic/expected.json").read_text())
pytestmark = pytest.mark.unchecked


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(SAVED / "backbone", tmp_path / "backbone")
    monkeypatch.chdir(shutil.copytree(SAVED / "generic", tmp_path / "generic"))


def assert_answers_as_before(folder, name):
    model = ctc.load(folder, device="cpu")
    for case in EXPECTED[name]:
        (found,) = ctc.predict(model, [case["text"]])
        assert (found.task, found.probabilities) == (case["task"], pytest.approx(case["probabilities"], abs=1e-4))


@pytest.mark.parametrize("name", ["on-modernbert", "on-distilbert", "on-mpnet", "slm"])
def test_it_answers_as_before_also_after_more_saves(name):
    assert_answers_as_before(name, name)
    ctc.learn(name, toy_rows(rows=4), name="more", settings={"epochs": 1, "device": "cpu"})
    ctc.forget(name, "more")
    assert read_manifest(Path(name)).pins[-1].adapter == "generic"
    assert_answers_as_before(name, name)


def test_a_half_done_run_resumes_through_the_generic_adapter():
    # A run names its backbone's absolute path, which the saved one cannot know.
    saved, place = read_manifest(Path("half-run")), str(Path("modernbert").resolve())
    moved = replace(saved, run=replace(saved.run, spec=replace(saved.run.spec, backbone=place)))
    Path("half-run", MANIFEST).write_bytes(encode_manifest(moved))
    spec = ctc.ContinualRun(
        backbone="modernbert", tasks=("tickets", "reviews"), shots=3, test_size=20, epochs=1, device="cpu"
    )
    result = ctc.run(spec, out="half-run")
    assert (result.tasks, result.scores[0], result.spec.prompts) == (spec.tasks, saved.run.scores[0], "input")
    assert read_manifest(Path("half-run")).pins[0].adapter == "generic"


def test_a_new_model_on_the_same_checkpoint_keeps_its_own_adapter():
    ctc.learn("new", toy_rows(rows=4), name="things", settings={"backbone": "modernbert", "epochs": 1, "device": "cpu"})
    assert ctc.load("new").plan.checkpoint.adapter.name == read_manifest(Path("new")).pins[0].adapter == "modernbert"
