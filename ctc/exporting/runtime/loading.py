"""An export's folder as a `Predictor`. `ctc.exporting.tasks` writes what this reads."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ctc.data.legibility import Legibility, unreadable
from ctc.data.pieces import Fixed, Slot, Template
from ctc.data.rules import rule_of
from ctc.data.task import Row, Task
from ctc.errors import CtcError, Damaged, Unavailable, first_line
from ctc.exporting.runtime.encoder import UNPADDED, Encoder, Reader, read, session_of
from ctc.exporting.runtime.tokens import load_tokenizer
from ctc.prediction.predictor import Predictor, Score, Scored
from ctc.statistics.arrays import Arrays, nested, unit
from ctc.statistics.features import normalised
from ctc.statistics.linear import linear_scores
from ctc.statistics.routing import Points, router_from
from ctc.statistics.scorer import Scorer, score, scorer_from

FORMAT = 4

# For some texts, the features that the router's pass gave on its way.
_Known: TypeAlias = Mapping[Row, np.ndarray]


def load_export(folder: Path, threads: int = 0) -> Predictor:
    """Raises `CtcError` if this code cannot run the export."""
    try:
        about = json.loads((folder / "tasks.json").read_bytes())
        if about.get("format") != FORMAT:
            advice = "Export the model again, or use the predict.py in that folder."
            raise Unavailable(f"{folder} was exported by another version of ctc. {advice}")
        session = session_of(folder / "encoder.onnx", threads)
        return load_tasks(folder, session, unpadded=UNPADDED in session.get_modelmeta().custom_metadata_map)
    except CtcError:
        raise
    except Exception as error:  # The libraries' errors share no base class.
        raise Damaged(f"The export in {folder} will not load ({first_line(error)}). Export it again.") from error


def load_tasks(folder: Path, session: Any, *, unpadded: bool) -> Predictor:
    """The folder's tasks, on this session of the encoder."""
    about = json.loads((folder / "tasks.json").read_bytes())
    with np.load(folder / "tasks.npz") as file:
        arrays = dict(file)
    encoder = Encoder(session, load_tokenizer(folder / "tokenizer.json", dict(about["spelled"])), unpadded)
    tasks, router = about["tasks"], router_from(_under("router", arrays))
    own = [_under(f"tasks.{place}", arrays) for place in range(len(tasks))]
    scorers = [scorer_from(_under("scorer", e)) if t["statistics"] else None for t, e in zip(tasks, own, strict=True)]
    routing = _reader(about["router"], arrays.get("blank_prompt"), ("points", "features"))
    scoring = [_scoring(encoder, routing, *each) for each in zip(tasks, own, scorers, strict=True)]

    def scores(known: _Known, asked: Mapping[int, Sequence[Row]]) -> dict[int, Scored]:
        return {task: scoring[task](known, rows) for task, rows in asked.items()}

    def locate(rows: Sequence[Row]) -> tuple[Points, Score]:
        both, cut = read(encoder, routing, texts := [(" ".join(row),) for row in rows])
        points, features = np.hsplit(both, [len(router.gaussians[0].centre)])
        return unit(points), partial(scores, dict(compress(zip(texts, features, strict=True), ~cut)))

    return Predictor(
        tasks=[*map(_task, tasks)],
        score=partial(scores, {}),
        scorer=scorers.__getitem__,
        locate=locate,
        router=lambda: router,
        gaussians={place: each for place, each in enumerate(router.gaussians) if not scorers[place]},
        unreadable=partial(unreadable, Legibility(**about["legibility"]), encoder.tokenize),
    )


def _task(about: Mapping[str, Any]) -> Task:
    given: dict[str, Any] = {name: tuple(own) if isinstance(own, list) else own for name, own in about["task"].items()}
    return Task(**given, defaults=rule_of(**about["defaults"]))


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}."): each for name, each in arrays.items() if name.startswith(f"{prefix}.")}


def _reader(about: Mapping[str, Any], prompt: np.ndarray | None, outputs: tuple[str, ...]) -> Reader:
    templates = [
        Template(**each | {"parts": [Fixed(**part) if "ids" in part else Slot(**part) for part in each["parts"]]})
        for each in about["templates"]
    ]
    return Reader(templates, about["pieces"], about["pairs"], prompt, outputs)


def _reads_alike(task: Reader, router: Reader) -> bool:
    """Whether the task gets the same features as the router for a text that the router has not cut."""
    (first, *others), (bare,) = task.templates, router.templates
    plain = not (others or task.pairs or (task.prompt is not None and task.prompt.any()))
    return plain and first.parts == bare.parts and first.room >= bare.room


def _scoring(
    encoder: Encoder, routing: Reader, about: Mapping[str, Any], arrays: Arrays, scorer: Scorer | None
) -> Callable[[_Known, Sequence[Row]], Scored]:
    """What scores one task's rows: its class statistics, or else the head that its method trained."""
    reader, head = _reader(about, arrays.get("prompt"), ("features",)), nested(_under("head", arrays))
    alike = _reads_alike(reader, routing)

    def scored(known: _Known, rows: Sequence[Row]) -> Scored:
        if alike and all(row in known for row in rows):
            features, cut = np.stack([known[row] for row in rows]), np.zeros(len(rows), bool)
        else:
            features, cut = read(encoder, reader, rows)
        if scorer:
            logits, fit = score(scorer, normalised(features, about["state_width"], reader.pairs), rows)
            return Scored(logits, cut.tolist(), fit)
        hidden = np.tanh(linear_scores(head["hidden"], features)) if "hidden" in head else features
        return Scored(linear_scores(head, hidden), cut.tolist())

    return scored
