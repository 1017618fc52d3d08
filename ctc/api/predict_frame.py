"""Label the rows of a DataFrame."""

from collections.abc import Sequence
from typing import Any

import pandas
import pyarrow

from ctc.api.predictors import Answering, as_predictor
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.errors import BadInput, call
from ctc.events import Listener, warn
from ctc.prediction.answers import options_of
from ctc.prediction.arrow_columns import as_array
from ctc.prediction.streaming import Asking, predictions
from ctc.prediction.tabulating import beside, by_row, table_columns


def predict_frame(
    model: Answering,
    frame: Any,
    *,
    task: str | Sequence[str] | None = None,
    task_column: str | None = None,
    reading: Reading = AS_FOUND,
    on_event: Listener = warn,
    **options: Any,
) -> Any:
    """Copy a pandas DataFrame, and add its rows' predictions as columns. Its index, columns and types are kept.

    One task adds `predicted_label` and `probability`, and several add `predicted_TASK` and `probability_TASK` each.
    Labels have the type in which they were learned. A row with no text has a missing one.

    Args:
        model: A `Model`, a model's or an export's folder, or `owner/name` on the Hub.
        frame: A DataFrame, or a Series of texts.
        task: As in `predict`.
        task_column: As in `predict`.
        reading: Which column has the texts, where ctc should not work that out.
        on_event: Called with each notice. By default, warnings are issued as `CtcWarning`.
        **options: Those of `predict`, such as `flag_below`, `min_accuracy`, `rates`, `top` and `cascade`.

    Returns:
        The new DataFrame.

    Raises:
        BadInput: The model has no such task, an option cannot be used, or the frame has no column of texts.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> import pandas
        >>> inbox = pandas.DataFrame({"text": ["I was charged twice.", None]}, index=["T-7", "T-9"])
        >>> ctc.predict_frame("model", inbox, task="tickets").predicted_label.isna().to_dict()
        {'T-7': False, 'T-9': True}
    """
    if isinstance(frame, pandas.Series):
        frame = frame.to_frame("text" if frame.name is None else frame.name)
    if not isinstance(frame, pandas.DataFrame):
        raise BadInput(f"Give a pandas DataFrame, not a {type(frame).__name__}. {call('predict')} takes other tables.")
    asked, predictor = Asking(task, task_column, options_of(**options), reading), as_predictor(model, on_event)
    columns, result = table_columns(predictor, asked), frame.copy()
    rows = [*by_row(predictions(predictor, frame, asked, on_event))] if len(frame) else []
    if len(rows) < len(frame):
        raise BadInput("The data frame has no column of texts. Give one that has.")
    nullable = {pyarrow.int64(): pandas.Int64Dtype(), pyarrow.bool_(): pandas.BooleanDtype()}
    for column in beside(columns, frame.columns):
        values = as_array(column, rows)
        lists = pyarrow.types.is_list(values.type)
        own = pandas.Series(values.to_pylist(), dtype=object) if lists else values.to_pandas(types_mapper=nullable.get)
        # As an array, so that nothing is aligned by an index that may repeat.
        result[column.name] = own.array
    return result
