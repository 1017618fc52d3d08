import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import ctc
from ctc.api.load import load_to_answer
from ctc.backbones.loading import open_checkpoint, with_lean_weights
from ctc.events import ignore
from tests.api.upkeep import TEXTS


def test_lean_weights_answer_to_the_bit_as_those_of_transformers(model):
    lean, whole = load_to_answer(model, ignore), ctc.load(model)
    assert [type(each.network.backbone.encoder).__name__ for each in (lean, whole)] == ["_LeanBert", "BertModel"]
    assert [*ctc.predict(lean, TEXTS)] == [*ctc.predict(whole, TEXTS)]


@pytest.mark.parametrize("flaw", ["another family", "other weights", "a weight missing", "cut short"])
def test_any_other_checkpoint_is_left_to_transformers(model, checkpoint, tmp_path, flaw):
    folder = shutil.copytree(checkpoint("roberta" if flaw == "another family" else "bert"), tmp_path / "backbone")
    weights, name = load_file(file := folder / "model.safetensors"), "bert.embeddings.LayerNorm.bias"
    if flaw == "other weights":
        save_file({**{key: each.clone() for key, each in weights.items()}, name: torch.ones_like(weights[name])}, file)
    if flaw == "a weight missing":
        save_file({key: each.clone() for key, each in weights.items() if key != name}, file)
    if flaw == "cut short":
        file.write_bytes(file.read_bytes()[:100])
    assert with_lean_weights(open_checkpoint(str(folder)), ctc.info(model).fingerprint).weights is None
