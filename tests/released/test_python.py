"""The Python names, keywords and settings that the docs name, beyond those that their examples use."""

import json
import pickle
import tomllib
from pathlib import Path

import numpy as np
import pytest

import ctc
import ctc.errors
import ctc.events
from tests.released.manual import accepts, lacking, printed
from tests.released.stored import TOPICS, learned_rows, rows

pytestmark = pytest.mark.unchecked

# The docs call all of `ctc.__all__` public.
NAMES = """
    ContinualRun CtcError Evaluation ExportReport Inspection LearnReport Model ModelInfo Prediction Reading Report
    RunResult Suggestion SweepResult TaskSource evaluate export forget info inspect learn load new_model predict push
    relabel report review run save sweep
"""
READING = {"text": "a", "label": "b", "header": True, "delimiter": "tab", "quote": "none", "encoding": "cp1252"}
READING |= {"sheet": "one", "multi_label": True}

DEFAULTS = {
    **{"method": "infocomp", "backbone": "bert-base-uncased", "recipe": "fast", "seed": 0, "test_size": 7600},
    **{"without_names": False, "max_length": 256, "loss": "cross-entropy", "token_weights": True, "device": "auto"},
    **{"precision": "auto", "cache_mb": 1024},
}
VALUES = {
    "recipe": ["fast", "paper", "authors"],
    "task_known": [True],
    "seed": [1],
    "order": [*range(1, 8)],
    "without_names": [True],
    "prompts": ["input", "layer"],
    "layout": ["front", "end"],
    "readout": ["cls", "mask", "mean", "prompt"],
    "head": ["fitted", "random", "two-layer"],
    "decay": ["linear", "none"],
    "keep": ["best", "last"],
    "device": ["auto", "cpu", "cuda:1", "mps"],
    "precision": ["auto", "fp32", "bf16", "fp16"],
    **{name: [2] for name in ("shots", "train_size", "validation_shots", "test_size", "max_length", "pieces")},
    **{name: [2] for name in ("prompted_layers", "epochs", "batch_size", "warm_up", "validate_every", "cache_mb")},
    **{name: [0.01] for name in ("rate", "head_rate")},
    **{name: [True, False] for name in ("dropout", "validation_curve", "updatable", "token_weights", "compile")},
}

QUERY_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MEMORY = {"memory_share": 0.01, "memory_shots": 0}
REPLAY = {**MEMORY, "replay_every": 10, "replay_interval": 10000, "replay_size": 100}
# Each method's options, with their defaults.
OPTIONS = {
    "infocomp": {
        **{"private_length": 35, "shared_length": 5, "p_info_weight": 0.05, "s_info_weight": 0.1},
        **{"p_info": "cosine", "s_info": "cosine", "s_info_every": 8, "old_tasks": "own", "private_start": "nearest"},
        "borrow": True,
    },
    "progprompt": {"prompt_length": 20, "residual_mlp": False, "mlp_width": 800},
    "per-task": {"prompt_length": 40},
    "probe": {},
    "prompt-tuning": {"prompt_length": 40},
    "q-tuning": {"prompt_length": 10, "prefix_length": 10, "queue_capacity": 5, "retention_weight": 0.01},
    "slm": {"query_groups": 6, "slots": 4, "rank": 12},
    "finetune": {},
    "replay": {**REPLAY, "replay_form": "dense"},
    "a-gem": {**MEMORY, "project_every": 1, "reference_size": 100},
    "mbpa++": {
        **REPLAY,
        **{"replay_form": "sparse", "neighbours": 32, "local_steps": 30, "local_rate": 0.001, "local_penalty": 0.001},
    },
    "idbr": {
        **MEMORY,
        **{"replay_every": 10, "space_width": 128, "task_head_rate": 5e-4, "generic_weight": 0.5},
        "specific_weight": 0.5,
    },
    "infocl": {
        **MEMORY,
        **{"contrast_weight": 0.05, "temperature": 0.05, "queue_size": 512, "momentum": 0.99, "adversarial_step": 0.1},
    },
}


def test_the_public_names():
    assert [name for name in NAMES.split() if name not in ctc.__all__] == []
    assert lacking(ctc, NAMES) == []
    assert ctc.errors.CtcError is ctc.CtcError


def test_the_reading_options_are_fields_of_a_reading_and_of_a_tasks_source():
    assert {name: getattr(ctc.Reading(**READING), name) for name in READING} == READING
    entry = {"source": "a.csv", "name": "a", "test": "b.csv", "validation": "c.csv", "template": "{a}", **READING}
    assert [*ctc.ContinualRun(tasks=[entry]).tasks] == [*ctc.ContinualRun(tasks=[ctc.TaskSource(**entry)]).tasks]


def test_the_settings_defaults():
    assert {name: getattr(ctc.ContinualRun(), name) for name in DEFAULTS} == DEFAULTS


def test_every_setting_takes_its_values():
    for name, values in VALUES.items():
        assert [getattr(ctc.ContinualRun(**{name: value}), name) for value in values] == values
    assert ctc.ContinualRun(order=5, task_shots={"mnli": 900}).task_shots == {"mnli": 900}
    assert ctc.ContinualRun(order=5, data_dir="SAMPLE").data_dir == "SAMPLE"
    assert ctc.ContinualRun(tasks=["tickets"], increments=2).increments == 2


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize("method", OPTIONS)
def test_a_method_has_its_options_and_their_defaults(method, request):
    if method == "slm":
        request.getfixturevalue("roomy_backbones")
    options = ctc.info(ctc.new_model({"method": method})).options
    assert {name: options.get(name) for name in OPTIONS[method]} == OPTIONS[method]
    assert method != "slm" or Path(options["query_encoder"]).match(QUERY_ENCODER)


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize(
    "options",
    [
        {"p_info": "printed", "s_info": "printed", "old_tasks": "latest", "private_start": "fresh", "borrow": False},
        {"p_info": "classes", "private_length": 0, "s_info_weight": 0},
        {"p_info": "infonce", "shared_length": 0, "p_info_weight": 0},
    ],
)
def test_infocomps_options_take_their_other_values(options):
    assert options.items() <= ctc.info(ctc.new_model({"options": options})).options.items()


@pytest.mark.usefixtures("clone")
def test_set_overrides_the_flags_which_override_the_config(capsys):
    Path("run.toml").write_text("method = 'probe'\ntasks = ['reviews']\nshots = 4\ntest_size = 4\nmax_length = 40")
    command = "run --config run.toml --shots 3 --test-size 6 --set shots=2 --json"
    spec = json.loads(printed(capsys, command))["spec"]
    assert (spec["shots"], spec["test_size"], spec["max_length"]) == (2, 6, 40)


@pytest.mark.usefixtures("clone")
def test_a_run_prints_nothing_and_tells_its_listener(capsys):
    events, spec = [], ctc.ContinualRun(tasks=["reviews"], shots=4, test_size=4, epochs=1)
    result = ctc.run(spec, out="run", on_event=events.append)
    assert capsys.readouterr().out == ""
    assert json.loads(result.to_json())["average"] == result.average
    assert tomllib.loads(result.spec.to_toml())["options"]["private_length"] == 35
    assert ctc.info("run").tasks[0].pieces == 1
    kinds = {
        "TaskStarted": "task index count",
        "Progress": "stage done total",
        "EpochFinished": "stage losses score",
        "TaskFinished": "task score seconds",
        "Notice": "text warning",
    }
    for kind, fields in kinds.items():
        assert lacking(next(each for each in events if isinstance(each, getattr(ctc.events, kind))), fields) == []


@pytest.mark.usefixtures("stored_model")
def test_a_model_in_memory_never_changes_and_a_folder_does():
    def names(model):
        return [task.name for task in ctc.info(model).tasks]

    model = ctc.load("stored", backbone="bert-base-uncased")
    assert isinstance(model, ctc.Model)
    assert ("tags" in names(ctc.forget(model, "tags")), "tags" in names(model)) == (False, True)
    ctc.forget("stored", "tags")
    assert "tags" not in names("stored")
    assert accepts(ctc.load, "stored", query_encoder="elsewhere")
    with pytest.raises(ctc.CtcError):
        ctc.forget(model, "absent")


@pytest.mark.slow
def test_data_may_be_pairs_dicts_a_data_frame_or_a_dataset():
    import datasets
    import pandas

    pairs = rows(("fruit", "tools"), 3, 0)
    dicts = [{"text": text, "label": label} for text, label in pairs]
    for data in (pairs, dicts, pandas.DataFrame(dicts), datasets.Dataset.from_list(dicts)):
        assert ctc.inspect(data).labels == {"fruit": 3, "tools": 3}


@pytest.mark.usefixtures("clone")
def test_the_classifiers_parameters_and_its_indicator_matrix():
    given = {"backbone": "backbone", "method": "probe", "template": "{text}", "max_length": 32, "pieces": 2}
    given |= {"epochs": None, "seed": 1, "settings": {"token_weights": False}}
    classifier = ctc.Classifier(**given)
    assert given.items() <= classifier.get_params().items()
    texts = np.array([row["text"] for row in learned_rows("tags")])
    matrix = np.array([[topic in row["labels"] for topic in ("fruit", "pets", "sky")] for row in learned_rows("tags")])
    opened = pickle.loads(pickle.dumps(classifier.fit(texts, matrix)))
    assert isinstance(opened.model_, ctc.Model)
    assert opened.predict([*TOPICS.values()]).shape == opened.predict_proba([*TOPICS.values()]).shape == (4, 3)
