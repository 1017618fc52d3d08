"""Label the rows of a file, or some texts."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ctc.api.predictors import Answering, as_predictor
from ctc.data.rules import Numbers
from ctc.data.tables.opening import Source, require_file
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.events import Listener, warn
from ctc.prediction.answers import Prediction, options_of
from ctc.prediction.streaming import Asking, predictions


def predict(
    model: Answering,
    data: Source,
    *,
    task: str | Sequence[str] | None = None,
    task_column: str | None = None,
    flag_below: float | None = None,
    min_accuracy: int | float | None = None,
    rates: Numbers | str | None = None,
    cost: Numbers | None = None,
    threshold: Numbers | None = None,
    top: int | None = None,
    explain: bool = False,
    cascade: bool = False,
    max_loss: int | float | None = None,
    reading: Reading = AS_FOUND,
    on_event: Listener = warn,
) -> Iterator[Prediction]:
    """Label rows as they are read, in order and in constant memory.

    The call itself reads and answers the first rows, so a wrong model, task or column raises at once. To
    estimate rates, it reads them all. Options that are left out are as the task has stored them, with `defaults`.

    Args:
        model: A `Model`, a model's or an export's folder, or `owner/name` on the Hub.
        data: A list of texts, or a table in any form that `learn` takes. A string is a path.
        task: A task's name, several names, or `"all"`. By default ctc picks the task that each text looks like. Where
            it cannot tell two tasks apart, both answer: match predictions to rows by their `index`.
        task_column: The column that names each row's task. A column called `task` is used without being named.
        flag_below: Flag texts whose `fit` is below this. At 0.05, about 5% of the task's own texts are flagged too.
        min_accuracy: Such as 0.95: answer as many texts as can be answered that accurately, and mark the others as
            `abstained`. 0 turns off a stored bound.
        rates: Some labels' shares of the texts in use, such as `{"spam": 0.05}`, or `"auto"` to estimate them from
            these rows. By default they are as among the learned rows.
        cost: What it costs to miss each of some labels. The others cost 1.
        threshold: For each of some tags, or for one label of two, the probability from which it is given.
        top: List this many labels.
        explain: List the words that moved each answer most. That takes a pass through the backbone for each word.
        cascade: Skip the encoder for texts whose words are enough. That is several times as fast on intents.
        max_loss: The points of accuracy that the cascade may lose, by the task's held-out rows. By default 0.3.
        reading: How to read a table, where ctc should not work that out.
        on_event: Called with each notice. By default, warnings are issued as `CtcWarning`.

    Returns:
        An iterator with a prediction for each row and each task that answers it.

    Raises:
        BadInput: The model has no such task, an option cannot be used, or the data cannot be read.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> (prediction,) = ctc.predict("model", ["I was charged twice."], task="tickets")
        >>> sorted(prediction.probabilities)
        ['account', 'billing', 'delivery', 'returns']
        >>> [each.row["id"] for each in ctc.predict("model", "examples/new.csv")]
        ['201', '202', '203', '204', '205']
    """
    rule = {"rates": rates, "cost": cost, "threshold": threshold, "min_accuracy": min_accuracy}
    options = options_of(flag_below, top, explain, cascade=cascade, max_loss=max_loss, **rule)
    if isinstance(data, str):
        require_file(data, "To label a text itself, put it in a list.")
    rows = predictions(as_predictor(model, on_event), data, Asking(task, task_column, options, reading), on_event)
    return _resumed([*islice(rows, 1)], rows)


def _resumed(first: Sequence[Prediction], rest: Iterator[Prediction]) -> Iterator[Prediction]:
    yield from first
    yield from rest
