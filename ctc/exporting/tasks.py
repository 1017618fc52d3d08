"""A model's tasks and tokenizer as plain files, which `ctc.exporting.runtime.loading` reads."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn.functional import pad

from ctc.data.legibility import legibility_of
from ctc.data.pieces import Fixed, Slot
from ctc.data.rules import keywords_of
from ctc.data.task import Task
from ctc.data.templates import check_template, spelled_specials
from ctc.encoder.network import AnyPrompt, Network, Prompt, is_bare_cls
from ctc.exporting.runtime.loading import FORMAT
from ctc.model.model import Model
from ctc.model.router import LENGTH
from ctc.model.views import answering_prompt
from ctc.statistics.arrays import flattened
from ctc.statistics.routing import router_arrays

_OF_A_TASK = ("name", "fields", "labels", "multi_label", "order", "levels", "label_column", "label_type", "categorical")


def write_tasks(model: Model, folder: Path) -> tuple[Prompt | None, bool]:
    """Returns what the graph must take and give: an example of a prompt, and whether any task compares its fields.

    One graph serves all tasks. So if any task has a prompt, the others and the router get a blank one.
    """
    checkpoint, places = model.plan.checkpoint, range(len(model.state.tasks))
    prompts = _equally_deep([_prompt(model, place) for place in places])
    blank = next((torch.zeros_like(each[:, :, :1]) for each in prompts if each is not None), None)
    bare = Task("bare", ("text",), (), templates=("{text}",))
    tasks = [_described(model, place, prompts[place]) for place in places]
    about = {
        "format": FORMAT,
        "tasks": tasks,
        "router": _reading(model.network, bare, min(LENGTH, checkpoint.window), None),
        "legibility": asdict(legibility_of(checkpoint.tokenizer)),
        "spelled": [*spelled_specials(checkpoint.tokenizer).items()],
    }
    by_task = {place: _arrays(model, place, blank if own is None else own) for place, own in enumerate(prompts)}
    arrays: dict[str, Any] = flattened({"tasks": by_task, "router": router_arrays(model.router), "blank_prompt": blank})
    (folder / "tasks.json").write_text(json.dumps(about, indent=1), encoding="utf-8")
    np.savez(folder / "tasks.npz", **arrays)
    return blank, any(task["pairs"] for task in tasks)


def write_tokenizer(tokenizer: Any, folder: Path) -> None:
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_padding()
    plain.no_truncation()
    plain.save(str(folder / "tokenizer.json"), pretty=False)


def _prompt(model: Model, task: int) -> Prompt | None:
    prompt = answering_prompt(model, task)
    return prompt.detach() if prompt is not None and prompt.shape[2] else None


def _equally_deep(prompts: list[AnyPrompt | None]) -> list[AnyPrompt | None]:
    """With zeros, which change nothing, in the layers that only other tasks' prompts reach."""
    layers = max((len(each) for each in prompts if each is not None), default=0)
    return [None if each is None else pad(each, (0,) * 6 + (layers - len(each), 0)) for each in prompts]


def _described(model: Model, place: int, prompt: Prompt | None) -> dict[str, Any]:
    """Labels that the task has renamed or dropped are left out, as they are of a push."""
    learned = model.state.tasks[place]
    return {
        "task": {name: getattr(learned.task, name) for name in _OF_A_TASK},
        "defaults": keywords_of(learned.task.defaults),
        **_reading(model.network, learned.task, learned.max_length, prompt),
        "statistics": learned.statistics is not None,
        "state_width": model.plan.checkpoint.width,
    }


def _arrays(model: Model, place: int, prompt: Prompt | None) -> dict[str, Any]:
    if scorer := model.scorer(place):
        return {"prompt": prompt, "scorer": scorer}
    tensors = model.state.tasks[place].tensors
    return {"prompt": prompt, **{name: each.detach() for name, each in tensors.items() if name.startswith("head.")}}


def _reading(network: Network, task: Task, max_length: int, prompt: Prompt | None) -> dict[str, Any]:
    """The templates as tokens, with an input prompt's rows among them as negative ids."""
    rows = [-1 - row for row in range(prompt.shape[2])] if prompt is not None and network.prompts == "input" else []
    templates, tokenizer = [], network.backbone.checkpoint.tokenizer
    for text in task.templates:
        template = check_template(text, task.fields, tokenizer, max_length)
        opening, *parts = template.parts
        if rows and isinstance(opening, Fixed):
            lead = network.backbone.checkpoint.adapter.lead
            opening = Fixed(opening.ids[: lead * (network.readout != "prompt")] + rows + opening.ids[lead:])
        templates.append(asdict(replace(template, parts=[opening, *parts])))
    fields = 0 if is_bare_cls(network) else len({part.index for part in parts if isinstance(part, Slot)})
    return {"templates": templates, "pieces": task.pieces, "pairs": fields * (fields - 1)}
