"""The precision and the attention kernels follow the device that was chosen, whatever a model was learned on."""

from dataclasses import replace

import pytest
import torch

import ctc
from ctc.backbones.bert import BERT
from ctc.encoder import runtime
from ctc.encoder.runtime import attention_kernels, choose_runtime, gpu_share, precision_of
from ctc.events import Notice, ignore
from ctc.spec import Settings
from ctc.store.manifest import read_manifest
from tests.pretend_cuda import NEW_CARD, OLD_CARD, pretend_cuda
from tests.tiny import toy_rows


def stored_in(precision, source, folder):
    ctc.save(replace(ctc.load(source, device="cpu"), precision=precision), folder)
    return folder


def of_emulation(events):
    return [event.text for event in events if isinstance(event, Notice) and "emulate" in event.text]


@pytest.mark.parametrize(
    ("stored", "device", "native_bf16", "used"),
    [
        ("fp16", "cpu", False, "fp32"),
        ("fp16", "cpu", True, "fp32"),
        ("bf16", "cpu", True, "bf16"),
        ("bf16", "cuda:0", False, "bf16"),
        ("bf16", "cuda:1", False, "fp16"),
        ("fp16", "cuda:0", False, "fp16"),
        ("fp32", "cuda:1", False, "fp32"),
    ],
)
def test_a_stored_precision_gives_way_where_it_is_emulated(
    model, monkeypatch, tmp_path, stored, device, native_bf16, used
):
    folder, events = stored_in(stored, model, tmp_path / "stored"), []
    monkeypatch.setattr(runtime, "has_native_bf16", lambda: native_bf16)
    with pretend_cuda(NEW_CARD, OLD_CARD):
        loaded = ctc.load(folder, device=device, on_event=events.append)
    assert precision_of(loaded.network.runtime) == used
    assert [f"runs in {used}" in text for text in of_emulation(events)] == [True] * (used != stored)


def test_an_update_in_another_precision_leaves_the_stored_one(model, tmp_path):
    folder, events = stored_in("fp16", model, tmp_path / "stored"), []
    rows = toy_rows(rows=2, seed=4)
    ctc.learn(folder, rows, name="things", update=True, settings={"device": "cpu"}, on_event=events.append)
    assert ["runs in fp32" in text for text in of_emulation(events)] == [True]
    assert read_manifest(folder).precision == "fp16"


@pytest.mark.parametrize(("precision", "device"), [("bf16", "cuda:1"), ("fp16", "cpu")])
def test_a_precision_that_is_asked_for_is_emulated_with_a_notice(precision, device):
    events = []
    with pretend_cuda(NEW_CARD, OLD_CARD):
        chosen = choose_runtime(Settings(device=device, precision=precision), BERT, events.append)
    assert (precision_of(chosen), len(of_emulation(events))) == (precision, 1)


@pytest.mark.parametrize(("cards", "expected"), [((NEW_CARD, OLD_CARD), "fp16"), ((OLD_CARD, NEW_CARD), "bf16")])
def test_auto_precision_is_the_chosen_cards(cards, expected):
    with pretend_cuda(*cards):
        assert precision_of(choose_runtime(Settings(device="cuda:1"), BERT, ignore)) == expected


@pytest.mark.parametrize(("own", "alias"), [("cuda", "cuda:0"), ("cuda:0", "auto"), ("cpu", "cpu:0")])
def test_a_model_in_memory_takes_any_name_of_its_device_and_no_other(checkpoint, own, alias):
    with pretend_cuda(NEW_CARD, NEW_CARD):
        start = ctc.new_model({"backbone": checkpoint(), "device": own})
        grown, _ = ctc.learn(start, labels=["fruit", "sky"], name="names", settings={"device": alias})
        with pytest.raises(ctc.CtcError, match="cannot use cuda:1"):
            ctc.learn(start, labels=["fruit", "sky"], name="names", settings={"device": "cuda:1"})
    assert [each.task.name for each in grown.state.tasks] == ["names"]


def test_cudnns_attention_is_left_out_only_while_ctc_works(model):
    with pretend_cuda() as driver:
        list(ctc.predict(ctc.load(model, precision="bf16"), ["apple", "a saw and a nail"]))
    assert set(driver.cudnn_allowed) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.unchecked
@pytest.mark.slow
def test_the_compiler_traces_the_choice_of_kernels_without_a_break():
    def doubled(values):
        with attention_kernels(on_cuda):
            return 2 * values

    on_cuda = runtime.Runtime(torch.device("cuda"), torch.float32, compile=True, cache_bytes=0)
    assert torch.compile(doubled, backend="eager", fullgraph=True)(torch.ones(1)).item() == 2


@pytest.mark.parametrize("share", ["0", "1.5", "half", "nan"])
def test_a_share_of_the_gpu_that_is_none_is_refused(monkeypatch, share):
    monkeypatch.setenv("CTC_GPU_SHARE", share)
    with pytest.raises(ctc.CtcError, match=f"CTC_GPU_SHARE is '{share}'"):
        gpu_share()
