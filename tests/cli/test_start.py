"""What a command imports, in a new interpreter."""

import json
import subprocess
import sys

import pytest

import ctc

SCRIPT = """
import json, sys
from ctc_cli.app import build_app
for arguments in json.loads(sys.argv[1]):
    assert not build_app()(arguments, standalone_mode=False)
print(*sys.modules)
"""


def imported(*commands):
    """The commands' output, and the names of the modules that they needed."""
    given = json.dumps([[*map(str, each)] for each in commands])
    done = subprocess.run([sys.executable, "-c", SCRIPT, given], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *out, modules = done.stdout.splitlines()
    return "\n".join(out), {*modules.split()}


def test_commands_that_need_no_encoder_import_no_torch(model):
    rename = "relabel", model, "things", "--rename", "fruit=food"
    out, modules = imported(rename, ("info", model), ("history", model), ("undo", model))
    assert ("food, tools" in out, "renamed 'fruit' to 'food'" in out, "torch" in modules) == (True, True, False)
    assert ctc.info(model).tasks[0].labels == ("fruit", "tools")


@pytest.mark.slow
def test_predict_on_a_bert_leaves_out_the_models_of_transformers(model, tmp_path):
    (tmp_path / "texts.txt").write_text("my apple\n")
    out, modules = imported(("predict", model, tmp_path / "texts.txt"))
    assert ("my apple" in out, {"transformers.modeling_utils", "torch._dynamo"} & modules) == (True, set())
