"""One task of a ctc model, behind scikit-learn's interface."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ctc.api.learn import learn
from ctc.api.load import load
from ctc.data.tables.labelled import LabelledTable, in_memory
from ctc.data.tables.table import Reading
from ctc.data.task import Row
from ctc.errors import BadInput
from ctc.estimator.backbone_cache import BackboneCache
from ctc.estimator.inputs import (
    Array,
    InvalidInput,
    fields_of,
    order_of,
    rows_of,
    targets_of,
    type_of,
    weights_of,
    with_names,
)
from ctc.events import warn
from ctc.model.answering import predictor_of
from ctc.model.model import Model
from ctc.model.stored import model_files
from ctc.prediction.answers import Answer, Question
from ctc.prediction.asking import answer
from ctc.spec import DEFAULT_BACKBONE

TASK = "classifier"
_CHUNK_ROWS = 512


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A text classifier with scikit-learn's interface. It needs the `sklearn` extra.

    `X` is a list of texts, or a table whose columns are all texts. `y` is a label for each row, or for a multi-label
    task a matrix of 0 and 1 with a column for each label. Bad input raises a `BadInput` that is also a `ValueError`.

    Args:
        backbone: The encoder: a name on the Hugging Face Hub, or a folder.
        method: The continual method.
        effort: `quick` trains no prompt, `usual` one where it may help, and `best` a deeper one for longer.
        template: How a row is put to the encoder, such as `"{text} It is about [MASK]."`.
        max_length: The most tokens that the encoder reads at once.
        pieces: Read a longer text in up to this many pieces. By default it is chosen from the texts.
        epochs: How long a prompt trains. By default it is chosen from the number of rows.
        seed: Decides the held-out rows and every random start.
        settings: Any other settings, by their keys.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The fitted `ctc.Model`, with one task, to save, export or push.

    Examples:
        >>> texts = ["I was charged twice", "Refund my card", "The parcel is late", "Where is my order?"]
        >>> classifier = ctc.Classifier().fit(texts, ["billing", "billing", "delivery", "delivery"])
        >>> classifier = classifier.partial_fit(["I forgot my password"], ["account"])
        >>> classifier.classes_.tolist()
        ['account', 'billing', 'delivery']
        >>> classifier.predict_proba(["My parcel is lost"]).shape
        (1, 3)
    """

    model_: Model
    classes_: Array
    # Each class's name in the model, and the type of y if that was an indicator matrix.
    _names: dict[Any, str]
    _indicator: np.dtype[Any] | None

    def __init__(
        self,
        backbone: str | PathLike[str] = DEFAULT_BACKBONE,
        *,
        method: str = "infocomp",
        effort: str = "usual",
        template: str | None = None,
        max_length: int | None = None,
        pieces: int | None = None,
        epochs: int | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.backbone = backbone
        self.method = method
        self.effort = effort
        self.template = template
        self.max_length = max_length
        self.pieces = pieces
        self.epochs = epochs
        self.seed = seed
        self.settings = settings

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Classifier":
        """Learn the rows, and forget whatever was learned before.

        Args:
            X: The texts.
            y: Their labels, of two or more classes. An ordered Categorical is answered by the median.
            sample_weight: How much each row counts for. A row of weight 0 is left out.

        Returns:
            The classifier itself.

        Raises:
            BadInput: `X`, `y` or a parameter cannot be used. The classifier is unchanged.
        """
        return self._learn(X, y, None, sample_weight, fresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> "Classifier":
        """Add rows, new labels and corrections to what was learned, or start if nothing was.

        A batch that looks harmful is learned all the same, with a warning.

        Args:
            X: The texts. One that was learned under another label is corrected.
            y: Their labels, in the same form as before. A matrix may have new columns at its end.
            classes: Labels that have no rows yet. It is never required. Strings are learned from their names.
            sample_weight: How much each row counts for, on the scale of the earlier ones.

        Returns:
            The classifier itself.

        Raises:
            BadInput: `X` or `y` cannot be used. The classifier is unchanged.
        """
        return self._learn(X, y, classes, sample_weight, fresh=not self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> Array:
        """Label the texts.

        Args:
            X: The texts.

        Returns:
            Each row's label, which leans to rare classes and so need not be the likeliest. For a multi-label task, its
                row of 0 and 1, by each label's own threshold.
        """
        answers, names = self._answers(X), [self._names[label] for label in self.classes_]
        if self._indicator is None:
            places = {name: place for place, name in enumerate(names)}
            return self.classes_[[places[each.label] for each in answers]]
        given = [[name in (each.labels or ()) for name in names] for each in answers]
        return np.array(given, dtype=self._indicator).reshape(-1, len(names))

    def predict_proba(self, X: Any) -> Array:
        """Give each label's calibrated probability.

        Args:
            X: The texts.

        Returns:
            A row for each text, and a column for each of `classes_`.
        """
        answers, names = self._answers(X), [self._names[label] for label in self.classes_]
        rows = [[each.probabilities.get(name, 0.0) for name in names] for each in answers]
        return np.array(rows).reshape(-1, len(names))

    def _learn(self, texts: Any, labels: Any, listed: Any, sample_weight: Any, *, fresh: bool) -> "Classifier":
        """Fit or update. The classifier's attributes change only if that succeeds."""
        targets, rows = targets_of(labels), rows_of(texts) if fresh else self._rows(texts)
        check_consistent_length(rows, targets)
        if not rows:
            raise InvalidInput("X has no rows to learn from.")
        weights = weights_of(sample_weight, len(rows))
        several, known = targets.ndim == 2, {} if fresh else self._names
        if not fresh and (several != (self._indicator is not None) or (several and targets.shape[1] < len(known))):
            raise InvalidInput("y must keep its form: labels, or an indicator matrix with any new columns at its end.")
        if several:
            classes = np.arange(targets.shape[1])
            names = with_names(known, dict(enumerate(getattr(labels, "columns", classes))))
            by_row = [[names[place] for place in np.flatnonzero(row)] for row in targets]
        else:
            parts = [targets, *([] if listed is None else [np.asarray(listed)]), *([] if fresh else [self.classes_])]
            unique_labels(*parts)  # Refuses a mix of strings and numbers.
            classes = np.unique(np.concatenate(parts))
            names = with_names(known, {label: label for label in classes})
            by_row = [[names[label]] for label in targets]
        if len(classes) < 2:
            raise InvalidInput("y has only one class. Add rows of another, or pass all classes to partial_fit.")

        with _as_value_errors():
            model = self._backbone_cache().new_model(self._settings(), warn) if fresh else self.model_
            fields = fields_of(texts, len(rows[0])) if fresh else model.state.tasks[0].task.fields
            table = replace(in_memory(fields, rows, by_row, several, weights), label_type=type_of(classes, names))
            model = self._taught(model, replace(table, categories=order_of(labels, names)), names)
        if fresh:
            validate_data(self, texts if hasattr(texts, "columns") else rows, skip_check_array=True)
        self.model_, self.classes_, self._names = model, classes, names
        self._indicator = targets.dtype if several else None
        return self

    def _taught(self, model: Model, table: LabelledTable, names: Mapping[Any, str]) -> Model:
        # A row with no text or no weight is left out, and may be its class's only one.
        reading, seen = Reading(text=table.text_columns, multi_label=table.multi_label), {*table.labels}
        # scikit-learn's contract is to learn whatever is given, so a harmful batch only warns.
        how: dict[str, Any] = {"name": TASK, "reading": reading, "force": True}
        # A number says nothing of its class, which therefore waits for rows.
        unseen = [name for label, name in names.items() if name not in seen and isinstance(label, str)]
        if not model.state.tasks:
            if len({*map(frozenset, table.label_sets)}) > 1:
                return learn(model, table, labels=unseen, template=self.template, **how)[0]
            model = learn(model, labels=[*names.values()], template=self.template, **how)[0]
        settings = {"seed": int(self.seed), "effort": str(self.effort)}
        return learn(model, table, labels=unseen, update=True, settings=settings, **how)[0]

    def _rows(self, texts: Any) -> list[Row]:
        check_is_fitted(self)
        rows = rows_of(texts)
        if rows:
            validate_data(self, texts if hasattr(texts, "columns") else rows, reset=False, skip_check_array=True)
        return rows

    def _answers(self, texts: Any) -> list[Answer]:
        questions = [Question(0, row) for row in self._rows(texts)]
        chunks = (questions[start : start + _CHUNK_ROWS] for start in range(0, len(questions), _CHUNK_ROWS))
        return [each for chunk in chunks for each in answer(predictor_of(self.model_), chunk)]

    def _settings(self) -> dict[str, Any]:
        names = ("backbone", "method", "effort", "max_length", "pieces", "epochs", "seed")
        own = {name: getattr(self, name) for name in names}
        if twice := own.keys() & (self.settings or {}).keys():
            raise InvalidInput(f"'{min(twice)}' is a parameter of its own. Take it out of settings, and pass it so.")
        given = {name: value for name, value in own.items() if value is not None} | dict(self.settings or {})
        # A search's grid is often made by numpy.
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}

    def _backbone_cache(self) -> BackboneCache:
        return self.__dict__.setdefault("_backbones", BackboneCache())

    def __sklearn_clone__(self) -> "Classifier":
        clone = super().__sklearn_clone__()
        clone._backbones = self._backbone_cache()
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """With the model as its folder's files, which later versions can read too. The backbone is left out."""
        state = {name: value for name, value in super().__getstate__().items() if name != "_backbones"}
        if "model_" in state:
            state["model_"] = model_files(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle has only the parameters that there were when it was made.
        super().__setstate__(type(self)().get_params() | state)
        if "model_" in state:
            with TemporaryDirectory() as folder:
                for name, content in state["model_"].items():
                    Path(folder, name).write_bytes(content)
                machine = {name: (self.settings or {}).get(name, "auto") for name in ("device", "precision")}
                self.model_ = load(Path(folder), **machine)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise InvalidInput(error.message) from error
