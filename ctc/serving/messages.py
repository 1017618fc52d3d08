"""What `POST /predict` takes and gives, and how a request becomes questions."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from ctc.errors import CtcError
from ctc.model.answering import Answer, Question, as_json
from ctc.state import State, find_tasks

Text = Annotated[str | Annotated[list[str], Field(min_length=1)], Field(description="A text, or a pair task's texts.")]
Tasks = Annotated[str | list[str] | None, Field(description="A task, several, or 'all'. Left out, ctc picks one.")]


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: Text
    task: Tasks = None


class PredictRequest(BaseModel):
    """Give `text` or `texts`. `task` holds for each row that names none of its own."""

    model_config = ConfigDict(extra="forbid")
    text: Text | None = None
    texts: list[Text | Row] | None = None
    task: Tasks = None
    flag_below: Annotated[float | None, Field(ge=0, le=1, description="Flag routed texts whose fit is lower.")] = None


class Prediction(BaseModel):
    index: Annotated[int, Field(description="The text's place in the request, from 0.")]
    task: str
    label: str
    probabilities: dict[str, float]
    task_confidence: float | None = None
    fit: float | None = None
    flagged: bool | None = None


class PredictResponse(BaseModel):
    predictions: list[Prediction]


def rows_of(request: PredictRequest) -> list[Row]:
    if (request.text is None) == (request.texts is None):
        raise CtcError("Give either 'text', for one text, or 'texts', for a list.")
    given = [request.text] if request.text is not None else request.texts or []
    return [each if isinstance(each, Row) else Row(text=each) for each in given]


def questions_of(state: State, rows: Sequence[Row], task: str | list[str] | None) -> list[tuple[int, Question]]:
    """The rows' questions, each with the place of the row that asks it."""
    usual, questions = find_tasks(state, task), []
    for index, row in enumerate(rows):
        texts = (row.text,) if isinstance(row.text, str) else tuple(row.text)
        for each in find_tasks(state, row.task) if row.task else usual:
            if each is not None and len((known := state.tasks[each].task).fields) != len(texts):
                raise CtcError(
                    f"Task '{known.name}' reads {len(known.fields)} texts ({', '.join(known.fields)}), "
                    f"and row {index} has {len(texts)}. Give them as a list."
                )
            questions.append((index, Question(each, texts)))
    return questions


def response(places: Sequence[int], answers: Sequence[Answer], flag_below: float | None) -> dict[str, Any]:
    pairs = zip(places, answers, strict=True)
    return {"predictions": [{"index": index, **as_json(each, flag_below)} for index, each in pairs]}


def request_schema() -> dict[str, Any]:
    """The request's OpenAPI description. FastAPI cannot derive it, as the body is read by hand to stop at its limit."""
    schema = PredictRequest.model_json_schema()
    row = schema.pop("$defs")["Row"]
    choices = schema["properties"]["texts"]["anyOf"][0]["items"]["anyOf"]
    choices[:] = [row if "$ref" in choice else choice for choice in choices]
    content = {"schema": schema, "example": {"texts": ["Where is my parcel?"]}}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}
