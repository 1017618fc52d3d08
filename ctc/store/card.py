"""The page that the Hub shows for a model."""

from pathlib import Path, PurePath

from ctc.core.escaping import markdown, shorten
from ctc.state import LearnedTask, State, kept_examples
from ctc.store.manifest import Manifest

_USE = """\
```sh
ctc predict {name} texts.csv
```

```python
import ctc

print(*ctc.predict("{name}", ["Your text"]))
```"""


def is_local(backbone: str) -> bool:
    """A model records a folder by its absolute path."""
    return Path(backbone).is_absolute()


def model_card(name: str, manifest: Manifest, state: State) -> str:
    """Markdown with the backbone, and each task's labels and scores."""
    from huggingface_hub import ModelCardData

    settings, local = manifest.settings, is_local(manifest.settings.backbone)
    backbone = PurePath(settings.backbone).name if local else settings.backbone
    about = ModelCardData(
        library_name="ctc", pipeline_tag="text-classification", base_model=None if local else backbone
    )
    lines = [
        f"A text classifier made with ctc: the method {markdown(settings.method)}, under the {settings.recipe} recipe.",
        f"Its backbone is {markdown(backbone)}, with the fingerprint `{manifest.fingerprint[:12]}`.",
        "That is a folder and not on the Hub, so pass `--backbone` with a copy of it." if local else "",
    ]
    kept = sum(map(kept_examples, state.tasks))
    blocks = [
        f"---\n{about.to_yaml()}\n---",
        f"# {markdown(name)}",
        " ".join(filter(None, lines)),
        _USE.format(name=name),
        *(_task(each, manifest) for each in state.tasks),
        "## Training data",
        f"**The model holds {kept:,} training texts, which anyone who has it can read.**"
        if kept
        else "The model holds no training texts. Its statistics of them are not anonymous.",
    ]
    return "\n\n".join(blocks) + "\n"


def _task(learned: LearnedTask, manifest: Manifest) -> str:
    task = learned.task
    facts = {
        "Text columns": ", ".join(task.fields),
        "Labels, any number a text" if task.multi_label else "Labels": shorten(", ".join(task.labels), 10_000),
    }
    lines = [f"- {name}: {markdown(value)}" for name, value in facts.items()]
    return "\n".join([f"## {markdown(task.name)}", "", *lines, f"- Score: {_score(learned, manifest)}"])


def _score(learned: LearnedTask, manifest: Manifest) -> str:
    if score := learned.score:
        first = f"accuracy {score.accuracy:.1f}" if score.micro_f1 is None else f"micro-F1 {score.micro_f1:.1f}"
        rows = {"test": "test rows", "held-out": "held-out rows", "update": "rows of an update, each held out in turn"}
        return f"{first} and macro-F1 {score.macro_f1:.1f} on {score.rows:,} {rows[score.source]}, when last learned"
    if (run := manifest.run) and learned.task.name in run.tasks:
        report = run.reports[run.tasks.index(learned.task.name)]
        score_now = run.scores[-1][run.tasks.index(learned.task.name)]
        return f"{markdown(report.metric)} {score_now:.1f} on {report.test_rows:,} test rows, at the end of the run"
    return "none recorded"
