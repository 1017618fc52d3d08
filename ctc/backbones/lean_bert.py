"""BERT's modules from its weights' file alone. Importing transformers' own takes longer than importing torch."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu

from ctc.backbones.adapter import Config


class _Intermediate(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.dense, self.act = nn.Linear(config.hidden_size, config.intermediate_size), gelu

    def forward(self, hidden: Tensor) -> Tensor:
        return self.act(self.dense(hidden))


class _Output(nn.Module):
    def __init__(self, config: Config, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(width, config.hidden_size), _norm(config)

    def forward(self, hidden: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dense(hidden) + residual)


class _LeanBert(nn.Module):
    """It has what the adapter reads, under the same names, and neither dropout nor a masked-word head."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        rows = {"word": config.vocab_size, "position": config.max_position_embeddings}
        rows["token_type"] = config.type_vocab_size
        # Drawing an embedding's weights, even on the meta device, would import torch's compiler.
        tables = {
            f"{name}_embeddings": nn.Embedding.from_pretrained(torch.empty(size, config.hidden_size))
            for name, size in rows.items()
        }
        self.config, self.embeddings = config, _group(**tables, LayerNorm=_norm(config), dropout=nn.Identity())
        self.encoder = _group(layer=nn.ModuleList(_layer(config) for _ in range(config.num_hidden_layers)))

    @property
    def base_model(self) -> nn.Module:
        return self

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings["word_embeddings"]


def lean_bert(config: Config, file: Path) -> nn.Module | None:
    """None unless the config is that of a plain BERT, and the file has all its weights under their usual names."""
    if (config.model_type, getattr(config, "hidden_act", None)) != ("bert", "gelu"):
        return None
    with torch.device("meta"):
        model = _LeanBert(config)
    weights = {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in load_file(file).items()
    }
    wanted = {name: weight.shape for name, weight in model.state_dict().items()}
    if any(name not in weights or weights[name].shape != shape for name, shape in wanted.items()):
        return None
    model.load_state_dict({name: weights[name].float() for name in wanted}, assign=True)
    return model


def _layer(config: Config) -> nn.Module:
    width = config.hidden_size
    projections = _group(**{name: nn.Linear(width, width) for name in ("query", "key", "value")})
    return _group(
        attention=nn.ModuleDict({"self": projections, "output": _Output(config, width)}),
        intermediate=_Intermediate(config),
        output=_Output(config, config.intermediate_size),
    )


def _norm(config: Config) -> nn.Module:
    return nn.LayerNorm(config.hidden_size, config.layer_norm_eps)


def _group(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)
