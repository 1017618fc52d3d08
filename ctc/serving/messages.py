"""What `POST /predict` takes and gives, and how a request becomes questions."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from ctc.data.rules import keywords_of
from ctc.data.task import ALL_TASKS, Task
from ctc.errors import BadInput
from ctc.prediction.answers import Answer, Question, as_json, options_of
from ctc.prediction.predictor import Predictor, find_task, find_tasks, require_rule
from ctc.serving.limits import EXPLAINED_TEXTS, ID_CHARACTERS, NAMED_LABELS

# Lists stop at their first fault. Describing a million of them would take gigabytes.
Strings = Annotated[list[str], Field(fail_fast=True)]
Text = Annotated[str | Annotated[Strings, Field(min_length=1)], Field(description="A text, or a pair task's texts.")]
Tasks = Annotated[str | Strings | None, Field(description="A task, several, or 'all'. Left out, ctc picks.")]
Numbers = Annotated[dict[str, float], Field(fail_fast=True, max_length=NAMED_LABELS)] | None
Id = Annotated[Annotated[str, Field(max_length=ID_CHARACTERS)] | StrictInt | None, Field(description="Is handed back.")]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_unknown_keys(cls, given: Any) -> Any:
        """One key more than there are fields is enough to hold an unknown one, and to be refused for it."""
        return dict(islice(given.items(), len(cls.model_fields) + 1)) if isinstance(given, dict) else given


class Row(_Closed):
    text: Text
    task: Tasks = None
    id: Id = None


class PredictRequest(_Closed):
    """Give `text` or `texts`. `task` holds for each row that names none of its own."""

    text: Text | None = None
    texts: Annotated[list[Text | Row], Field(fail_fast=True)] | None = None
    task: Tasks = None
    id: Id = None
    flag_below: Annotated[float | None, Field(ge=0, le=1, description="Flag texts whose fit is lower.")] = None
    min_accuracy: Annotated[float | None, Field(description="Abstain unless answers are this accurate, say 0.95.")] = (
        None
    )
    rates: Annotated[Numbers | Literal["auto"], Field(description="Labels' shares in use, or 'auto'.")] = None
    cost: Annotated[Numbers, Field(description="What it costs to miss a label. Others cost 1.")] = None
    threshold: Annotated[Numbers, Field(description="The probability from which a tag is given.")] = None
    top: Annotated[StrictInt | None, Field(description="List this many labels, the best first.")] = None
    explain: Annotated[bool, Field(description="List the words that moved each answer most.")] = False
    cascade: Annotated[bool | None, Field(description="Skip the encoder where a text's words are enough.")] = None
    max_loss: Annotated[float | None, Field(description="The points of accuracy that the cascade may lose.")] = None


class Reason(BaseModel):
    word: str
    weight: float


class Prediction(BaseModel):
    index: Annotated[int, Field(description="The text's place in the request, from 0.")]
    id: Annotated[str | int | None, Field(description="Only if the text came with one.")] = None
    task: str
    label: str
    labels: Annotated[list[str] | None, Field(description="Only from a multi-label task. It may be empty.")] = None
    probabilities: dict[str, float]
    task_confidence: float | None = None
    fit: float | None = None
    flagged: bool | None = None
    abstained: Annotated[bool | None, Field(description="Only under a min_accuracy.")] = None
    levels: Annotated[list[str] | None, Field(description="The label at each level that can be vouched for.")] = None
    top: list[str] | None = None
    because: list[Reason] | None = None
    cut: Annotated[bool | None, Field(description="Only if the text was too long, and lost its middle.")] = None
    unreadable: Annotated[bool | None, Field(description="Only if the backbone cannot read the text.")] = None
    empty: Annotated[bool | None, Field(description="Only if there is no text, so the label means nothing.")] = None
    by_tokens: Annotated[bool | None, Field(description="Only if the cascade answered without the encoder.")] = None


class PredictResponse(BaseModel):
    predictions: list[Prediction]
    version: Annotated[int | None, Field(description="The version of the model that answered.")]


def rows_of(request: PredictRequest) -> list[Row]:
    if (request.text is None) == (request.texts is None):
        raise BadInput("Give either 'text', for one text, or 'texts', for a list.")
    if request.texts is not None and request.id is not None:
        raise BadInput("An 'id' beside 'texts' is no text's. Give each as {\"text\": …, \"id\": …}.")
    given = [Row(text=request.text, id=request.id)] if request.text is not None else request.texts or []
    return [each if isinstance(each, Row) else Row(text=each) for each in given]


def questions_of(
    predictor: Predictor, request: PredictRequest, max_loss: float | None = None
) -> list[tuple[int, Question]]:
    """The request's questions, each with the place of the row that asks it.

    With `max_loss`, the cascade is on unless the request turns it off.
    """
    rows, usual, questions = rows_of(request), _tasks(predictor, request.task), []
    given = request.model_dump(exclude={"text", "texts", "task", "id"}, exclude_none=True)
    usual_cascade = {"cascade": True, "max_loss": max_loss} if max_loss and request.cascade is not False else {}
    options = options_of(**usual_cascade | given)
    for index, row in enumerate(rows):
        texts = (row.text,) if isinstance(row.text, str) else tuple(row.text)
        for each in _tasks(predictor, row.task) if row.task else usual:
            _require_readable(predictor, each, len(texts), index)
            questions.append((index, Question(each, texts, options)))
    require_rule(predictor, options.rule, {question.task for _, question in questions} or {*usual})
    if options.explain and len(questions) > EXPLAINED_TEXTS:
        raise BadInput(
            f"A request may have {EXPLAINED_TEXTS} answers explained, and this has {len(questions)}. Split it."
        )
    return questions


def _tasks(predictor: Predictor, asked: str | list[str] | None) -> list[int | None]:
    found = find_tasks(predictor, asked)
    # Names beside 'all' add nothing, but must exist.
    for name in dict.fromkeys(asked if isinstance(asked, list) else ()):
        if name != ALL_TASKS:
            find_task(predictor, name)
    return found


def _require_readable(predictor: Predictor, task: int | None, count: int, index: int) -> None:
    if task is None:
        if count > 1 and all(len(each.fields) != count for each in predictor.tasks):
            raise BadInput(
                f"Row {index} is a list of {count} texts, and no task reads {count} together. "
                "For a label each, give them as separate entries of 'texts'."
            )
    elif len((known := predictor.tasks[task]).fields) != count:
        raise BadInput(
            f"Task '{known.name}' reads {len(known.fields)} texts ({', '.join(known.fields)}), "
            f"and row {index} has {count}. Give them as a list."
        )


def described(task: Task) -> dict[str, Any]:
    more = {"multi_label": task.multi_label, "order": task.order, "levels": task.levels}
    special = {name: value for name, value in {**more, "defaults": keywords_of(task.defaults)}.items() if value}
    return {"name": task.name, "text_columns": task.fields, "labels": task.labels, **special}


def response(
    request: PredictRequest, places: Sequence[int], answers: Sequence[Sequence[Answer]], version: int | None
) -> dict[str, Any]:
    """`places` has the row of each question that was answered."""
    ids = [{} if row.id is None else {"id": row.id} for row in rows_of(request)]
    pairs = ((index, each) for index, own in zip(places, answers, strict=True) for each in own)
    return {"predictions": [{"index": at, **ids[at], **as_json(each)} for at, each in pairs], "version": version}


def request_schema() -> dict[str, Any]:
    """The request's OpenAPI description. FastAPI cannot derive it, as the body is read by hand to stop at its limit."""
    schema = PredictRequest.model_json_schema()
    row = schema.pop("$defs")["Row"]
    choices = schema["properties"]["texts"]["anyOf"][0]["items"]["anyOf"]
    choices[:] = [row if "$ref" in choice else choice for choice in choices]
    content = {"schema": schema, "example": {"texts": ["Where is my parcel?"]}}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}
