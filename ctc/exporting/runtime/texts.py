"""An export as a module, which answers texts that are in memory."""

from collections.abc import Iterable
from typing import Any

from ctc.data.tables.table import as_text
from ctc.data.task import Row
from ctc.errors import BadInput
from ctc.events import warn
from ctc.prediction.answers import Question, as_json, options_of
from ctc.prediction.asking import answers_to
from ctc.prediction.predictor import Predictor, find_task, require_rule


def answer_texts(
    predictor: Predictor, texts: Iterable[Any], task: str | None, **keywords: Any
) -> list[list[dict[str, Any]]]:
    """For each text, or pair of texts, its answers as dictionaries. The keywords are those of `options_of`."""
    if isinstance(texts, str):
        raise BadInput("predict takes many texts. Put a single one in a list.")
    options = options_of(**keywords)
    rows, place = [_row(text) for text in texts], find_task(predictor, task) if task else None
    if place is not None and any(len(row) != len(predictor.tasks[place].fields) for row in rows):
        raise BadInput(f"Task '{task}' reads {' and '.join(predictor.tasks[place].fields)}. Give one text for each.")
    require_rule(predictor, options.rule, [place])
    answers = answers_to(predictor, [Question(place, row, options) for row in rows], warn)
    return [[as_json(each) for each in own] for own in answers]


def _row(text: Any) -> Row:
    several = isinstance(text, Iterable) and not isinstance(text, str | bytes)
    return tuple(map(as_text, text if several else [text]))
