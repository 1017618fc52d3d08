"""Training steps on BERT-base, with 40 prompt tokens and batches of 8."""

from functools import partial
from time import perf_counter

import pytest
import torch

from benchmarks.contenders import NO_LOSSES, after_tasks, ctc_step, peft_step
from benchmarks.workload import (
    BATCH,
    MINILM_SHAPE,
    PROMPT_TOKENS,
    batches_of_texts,
    new_model,
    open_backbone,
    save_checkpoint,
)

# The first step of each kind: without s-info, and with it.
BOTH_KINDS = (0, 7)


def product_flops(config, splits):
    """The least that the matrix products need, forward and backward, in all layers but the last."""
    lengths = [len(row[0].split()) + 2 + PROMPT_TOKENS for row in splits.train.rows]
    weights = 4 * config.hidden_size**2 + 2 * config.hidden_size * config.intermediate_size
    # A frozen weight takes part in two products, and attention has six.
    multiplications = sum(2 * n * weights + 6 * n * n * config.hidden_size for n in lengths)
    return 2 * multiplications * (config.num_hidden_layers - 1)


def test_a_step_against_peft(request, backbone, device, race, report):
    if device != "cpu":
        pytest.skip("the GPU has a benchmark of its own")
    batches = request.config.getoption("--batches")
    splits, model = batches_of_texts(batches), partial(new_model, backbone, device=device)
    left, right, product = torch.randn(2048, 768), torch.randn(768, 3072), torch.empty(2048, 3072)
    contenders = {
        "peft": peft_step(model(), splits),
        "input": ctc_step(model(recipe="paper", options=NO_LOSSES), splits),
        "fast": ctc_step(after_tasks(model(batch_size=BATCH, head="random"), splits, 1), splits),
        "matmul": lambda batch: [torch.mm(left, right, out=product) for _ in range(4)][-1],
    }
    seconds = race(contenders, batches, BOTH_KINDS)
    limit = batches * 4 * 2 * left.numel() * right.shape[1] / seconds["matmul"]
    reached = product_flops(backbone.checkpoint.config, splits) / seconds["input"]
    report("PEFT's step, examples a second", batches * BATCH / seconds["peft"])
    report("Matrix-multiply limit, GFLOP/s", limit / 1e9)
    report("Step with input prompts, times PEFT's speed", seconds["peft"] / seconds["input"])
    report("Step with input prompts, share of the matrix-multiply limit", reached / limit)
    report("Step under fast with both losses, times PEFT's speed", seconds["peft"] / seconds["fast"])


@pytest.mark.parametrize(("recipe", "batches"), [("fast", 8), ("paper", 5)])
def test_a_step_at_task_15_against_task_2(backbone, device, race, report, recipe, batches):
    splits, model = (
        batches_of_texts(batches),
        partial(new_model, backbone, device=device, batch_size=BATCH, head="random"),
    )
    contenders = {
        (method, task): ctc_step(after_tasks(model(method=method, recipe=recipe), splits, task - 1), splits)
        for method in ("infocomp", "progprompt")
        for task in (2, 15)
    }
    seconds = race(contenders, batches)
    for method in ("infocomp", "progprompt"):
        growth = seconds[method, 15] / seconds[method, 2]
        report(f"Step time at task 15 over task 2, {method}, {recipe}", growth)


def test_whether_compiling_pays(device, race, report, tmp_path):
    """On MiniLM's shape, where the work between matrix products weighs most, and fusing it can gain most."""
    backbone = open_backbone(save_checkpoint(tmp_path, **MINILM_SHAPE), device)
    splits, model = batches_of_texts(40), partial(new_model, backbone, device=device, batch_size=BATCH)
    contenders = {on: ctc_step(model(compile=on), splits) for on in (False, True)}
    started = perf_counter()
    contenders[True](0)
    report("Seconds to compile one graph, MiniLM's shape", perf_counter() - started)
    seconds = race(contenders, 40)
    report("Compiled step under fast, times the eager one's speed", seconds[False] / seconds[True])
