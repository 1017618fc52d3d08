"""A replayed step is the eager step. On a CPU a stand-in replays; tests marked `cuda` use real graphs."""

import weakref
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from ctc.backbones.layout import lay_out
from ctc.encoder.runtime import Runtime
from ctc.events import Notice
from ctc.model.inference import task_logits
from ctc.training import loop, paths, replaying
from ctc.training.buffers import signature
from ctc.training.loop import Objective, Term, fits_a_graph, start_training, step
from ctc.training.recording import Recorder, Recording
from tests.tiny import infocomp_objective, learn_next, run_model, slow, small, toy_stream, toy_task

CPU = torch.device("cpu")
TABLE = torch.arange(40.0)


class KernelsOnly(TorchDispatchMode):
    """Fails on what a real graph could not hold: a value read on the host, or a tensor made from one."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not any(name in str(function) for name in ("_local_scalar", "nonzero", "lift_fresh", "unique"))
        return function(*args, **kwargs or {})


def stand_in(work):
    """As a graph does, it works on the buffers that it was recorded with, and always writes to the same result."""
    result = torch.zeros(())

    def replay():
        with KernelsOnly():
            result.copy_(work())

    return Recording(replay, result, 1000)


@pytest.fixture
def replay_on_cpu(monkeypatch):
    def install(record=stand_in, budget=2**30):
        for module in (loop, paths):
            monkeypatch.setattr(module, "records_graphs", lambda runtime: True)
        monkeypatch.setattr(loop, "cuda_recorder", lambda _: Recorder(lambda work: work(), record, budget, lambda: 0))

    return install


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, replay_on_cpu):
    if request.param == "cpu":
        replay_on_cpu()
    return request.param


def toy(inputs=lambda size, number: TABLE[number : number + size], device="cpu"):
    term = Term(inputs, lambda tensors, given: (tensors["x"] - torch.as_tensor(given)).square().mean(), True)
    return Objective({"x": torch.zeros((), device=device)}, {"x": 0.1}, (term,))


def unrecordable(objective):
    return replace(objective, terms=tuple(replace(term, recordable=False) for term in objective.terms))


def trained_as_eagerly(objective, updates, runtime=None, notify=lambda event: None, tolerance=1e-5):
    """The trainer, once its losses and tensors have matched an eager one's under a falling rate."""
    runtime = runtime or Runtime(objective.start["x"].device, torch.float32, False, 0)
    pair = start_training(objective, runtime, notify=notify), start_training(unrecordable(objective), runtime)
    losses = [[step(trainer, each, i, 1 / (1 + i)) for i, each in enumerate(updates)] for trainer in pair]
    assert_close(*losses, atol=tolerance, rtol=tolerance)
    assert_close(pair[0].tensors, pair[1].tensors, atol=10 * tolerance, rtol=tolerance)
    assert pair[1].graphs is None
    return pair[0]


@pytest.mark.parametrize(
    ("recipe", "precision"),
    [("fast", "fp32"), ("paper", "fp32"), ("fast", "bf16"), pytest.param("paper", "fp16", marks=pytest.mark.slow)],
)
def test_replayed_steps_equal_eager_ones(checkpoint, device, recipe, precision):
    model = run_model(checkpoint(), recipe=recipe, precision=precision, device=device, batch_size=8, max_length=80)
    model = learn_next(model, toy_task("first", validation=0))
    objective = infocomp_objective(model, toy_task("second", longest=60), s_info_every=2)
    updates = [np.arange(8), np.arange(8, 16), np.arange(16, 19)] * 4
    tolerance = 1e-4 if precision == "fp32" else 2e-2
    trainer = trained_as_eagerly(objective, updates, model.network.runtime, tolerance=tolerance)
    assert 2 <= len(trainer.graphs.by_shape) <= 8


@pytest.mark.parametrize("method", ["progprompt", *slow("per-task", "q-tuning")])
def test_prompt_methods_learn_by_replay_and_free_their_graphs(checkpoint, device, monkeypatch, method):
    made, graph = [], replaying.Graph

    def watched(*parts):
        made.append(weakref.ref(result := graph(*parts)))
        return result

    monkeypatch.setattr(replaying, "Graph", watched)
    model, events = run_model(checkpoint(), device=device, epochs=4, **small(method, checkpoint())), []
    model = reduce(lambda before, task: learn_next(before, task, events.append), toy_stream(), model)
    test = toy_stream()[2].test
    assert (task_logits(model, 2, test.rows).argmax(dim=1).cpu() == torch.tensor(test.labels)).float().mean() >= 0.75
    assert len(made) >= 3
    assert not any(each() for each in made)
    assert not any(isinstance(event, Notice) and "recorded" in event.text for event in events)


def test_static_batches_give_the_loss_of_free_ones(checkpoint, replay_on_cpu):
    model = run_model(checkpoint(), recipe="paper", batch_size=8, max_length=80)
    objective = infocomp_objective(model, toy_task("only", longest=60))
    term = objective.terms[0]
    free = term.inputs(np.arange(3), 0)
    replay_on_cpu()
    static = term.inputs(np.arange(3), 0)
    assert (len(free.rows), len(static.rows)) == (3, 8)
    assert_close(term.loss(objective.start, static), term.loss(objective.start, free))


def test_refilling_buffers_leaves_their_source_alone(replay_on_cpu):
    replay_on_cpu()
    assert len(trained_as_eagerly(toy(), [3, 3, 4, 3, 4]).graphs.by_shape) == 2
    assert torch.equal(TABLE, torch.arange(40.0))


def test_a_shape_says_which_terms_are_skipped():
    different = [[TABLE, None], [None, TABLE], [TABLE, ()], [TABLE, 1], [TABLE, 2], [TABLE.long(), None]]
    assert len({signature(each, CPU) for each in different}) == len(different)
    assert signature([TABLE + 1, None], CPU) == signature(different[0], CPU)


def test_inputs_that_are_not_tensors_run_eagerly(replay_on_cpu):
    replay_on_cpu()
    assert not trained_as_eagerly(toy(lambda size, number: np.full(size, number)), [3, 3]).graphs.by_shape


@pytest.mark.parametrize(("most", "budget", "graphs"), [(3, 2**30, 3), (100, 1500, 2)])
def test_shapes_beyond_the_bounds_run_eagerly(replay_on_cpu, monkeypatch, most, budget, graphs):
    replay_on_cpu(budget=budget)
    monkeypatch.setattr(replaying, "MOST_GRAPHS", most)
    assert len(trained_as_eagerly(toy(), [1, 2, 3, 4, 5] * 2).graphs.by_shape) == graphs


def test_training_goes_on_when_recording_fails(replay_on_cpu):
    def second_fails(work):
        if not recorded:
            recorded.append(work)
            return stand_in(work)
        trainer = work.args[0]
        trainer.tensors["x"].grad = torch.tensor(torch.nan)
        raise torch.OutOfMemoryError("no room")

    recorded, events = [], []
    replay_on_cpu(second_fails)
    assert not trained_as_eagerly(toy(), [1, 1, 2, 2, 3, 1], notify=events.append).graphs.by_shape
    assert ["no room" in event.text for event in events] == [True]


@pytest.mark.cuda
def test_a_term_that_breaks_its_promise_runs_eagerly():
    table, events = TABLE.cuda(), []
    term = Term(
        lambda size, number: table[:size], lambda tensors, given: (tensors["x"] - given.max().item()) ** 2, True
    )
    assert not trained_as_eagerly(
        replace(toy(device="cuda"), terms=(term,)), [3] * 3, None, events.append
    ).graphs.by_shape
    assert len(events) == 1


@pytest.mark.parametrize("hook", ["prepare", "transform_gradients", "updates"])
def test_an_objective_with_a_hook_fits_no_graph(hook):
    assert fits_a_graph(toy())
    assert not fits_a_graph(replace(toy(), **{hook: lambda *arguments: {}}))


def test_a_plug_ins_term_or_loss_fits_no_graph(checkpoint):
    assert not fits_a_graph(replace(toy(), terms=(*toy().terms, Term(lambda *_: (), lambda *_: TABLE[0]))))
    model = run_model(checkpoint())
    foreign = replace(model, plan=replace(model.plan, loss=lambda *given: model.plan.loss(*given)))
    assert not fits_a_graph(infocomp_objective(foreign, toy_task("only")))


@pytest.mark.parametrize(("family", "fits"), [("roberta", True), ("deberta-v3", False), ("distilbert", False)])
def test_only_adapters_that_stay_on_the_device_fit_a_graph(checkpoint, family, fits):
    assert fits_a_graph(infocomp_objective(run_model(checkpoint(family)), toy_task("only"))) == fits


def test_only_cuda_records_and_not_when_it_compiles():
    cases = [("cuda", False), ("cuda", True), ("cpu", False), ("mps", False)]
    runtimes = (Runtime(torch.device(kind), torch.float32, compiles, 0) for kind, compiles in cases)
    assert [paths.records_graphs(each) for each in runtimes] == [True, False, False, False]


@pytest.mark.parametrize("prompt_length", [0, 40])
def test_static_batches_come_in_few_enough_shapes(prompt_length):
    rng = np.random.default_rng(0)
    batches = (rng.integers(3, longest, size=8) for longest in rng.integers(4, 257, size=500))
    layouts = (lay_out(lengths, lengths * 0, CPU, prompt_length=prompt_length, shapes="static") for lengths in batches)
    assert len({(layout.grid.shape, layout.cells.shape) for layout in layouts}) <= replaying.MOST_GRAPHS / 2
