"""Plug-ins that were written from the page on extending still install, learn and answer."""

import json
import shutil
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

import ctc
import ctc.plugin
from tests.released import plugin
from tests.released.manual import blocks, commands, lacking, printed

pytestmark = [pytest.mark.unchecked, pytest.mark.usefixtures("installed")]

SMALL = "--tasks reviews,tickets --shots 4 --test-size 4 --epochs 1"
OWN = {
    "ctc.methods": {"scopes": "SCOPES", "head": "HEAD", "whole": "WHOLE"},
    "ctc.losses": {"p_info.own": "p_info", "p_info.words": "p_info_with_words", "s_info.own": "s_info"},
}


@pytest.fixture
def installed(clone, monkeypatch):
    """The release's example package, with the page's own method, and the plug-in beside this file."""
    # Other tests import today's example under its own name.
    package = Path(shutil.copytree("examples/plugin/ctc_example", "site/released_example"))
    (package / "warm_start.py").write_text(*blocks("docs/extending.md", "python"))
    project = Path("examples/plugin/pyproject.toml").read_text().replace("ctc_example", package.name)
    groups = tomllib.loads(project)["project"]["entry-points"]
    for group, entries in OWN.items():
        groups[group] |= {name: f"{plugin.__name__}:{thing}" for name, thing in entries.items()}
    (metadata := Path("site/released-1.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: released\nVersion: 1\n")
    sections = ([f"[{group}]", *map(" = ".join, entries.items())] for group, entries in groups.items())
    (metadata / "entry_points.txt").write_text("\n".join(line for section in sections for line in section))
    monkeypatch.syspath_prepend(Path("site").resolve())
    monkeypatch.setattr(plugin, "SEEN", set())


def test_the_names_that_no_plug_in_here_needs():
    assert lacking(ctc.plugin, "Tensors Adapter BERT Layout") == []
    assert isinstance(ctc.plugin.BERT, ctc.plugin.Adapter)
    # The page leaves the others to the adapter's own file.
    functions = {"depth", "window", "embed", "embed_prompt", "layer", "last_layer", "normalised", "place"}
    assert {field.name for field in fields(ctc.plugin.Adapter)} >= {"name", *functions}


def test_the_pages_method_and_loss_run_and_are_recorded(capsys):
    (command,) = commands(*blocks("docs/extending.md", "sh"))
    result = json.loads(printed(capsys, f"{command} {SMALL} --set anchor_weight=0.5 --out model --json"))
    assert (result["spec"]["options"]["anchor_weight"], result["versions"]["released"]) == (0.5, "1")
    assert json.loads(Path("model/manifest.json").read_text())["plugins"]["ctc.methods:warm-start"] == "released"
    assert "warm-start" in printed(capsys, "list")


def test_the_examples_adapter_gives_its_family_layer_prompts(capsys, checkpoint):
    printed(capsys, f"run {SMALL} --backbone {checkpoint('electra')} --set prompts=layer --out model")
    assert next(iter(ctc.predict("model", ["apple"], task="reviews"))).label in ("negative", "positive")


@pytest.mark.parametrize(
    ("flags", "seen"),
    [
        ("--method scopes --set length=3", "donor transform_gradients prepare"),
        ("--method head", "learn"),
        ("--method whole --set task_known=true", "encoder transform_gradients prepare score"),
        ("--set p_info=own --set s_info=own --set s_info_every=1", "p_info s_info"),
        ("--set p_info=words", "words"),
    ],
)
def test_a_plug_ins_functions_are_called_as_the_page_says(capsys, flags, seen):
    printed(capsys, f"run {SMALL} {flags}")
    assert set(seen.split()) <= plugin.SEEN
