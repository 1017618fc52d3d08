"""Score one task on a labelled table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ctc.api.decision_scores import decision_scores, judged
from ctc.api.evaluation import Evaluation, compare, notice_one_label
from ctc.api.predictors import Answering, as_predictor
from ctc.api.requirements import check_requirements, shortfalls
from ctc.data.rules import Numbers
from ctc.data.shards import runs, shard_size
from ctc.data.sources import read_for
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.data.task import Row
from ctc.errors import FellShort
from ctc.events import Listener, warn
from ctc.prediction.answers import Answer, Options, options_of
from ctc.prediction.cascading import scores_for
from ctc.prediction.deciding import as_fields, decide
from ctc.prediction.predictor import Predictor, find_task, require_rule
from ctc.prediction.rates import estimated_rates


def evaluate(
    model: Answering,
    data: Source,
    *,
    task: str | None = None,
    require: Mapping[str, int | float] | None = None,
    min_accuracy: int | float | None = None,
    rates: Numbers | str | None = None,
    cost: Numbers | None = None,
    threshold: Numbers | None = None,
    top: int | None = None,
    cascade: bool = False,
    max_loss: int | float | None = None,
    reading: Reading = AS_FOUND,
    on_event: Listener = warn,
) -> Evaluation:
    """Score one task on labelled rows.

    Args:
        model: A `Model`, a model's or an export's folder, or `owner/name` on the Hub.
        data: Labelled rows, in any form that `learn` takes.
        task: The task's name. It may be left out if the model has only one.
        require: The least that some scores may be, in percent: `accuracy`, `macro_f1`, `micro_f1`, or for one label
            `precision:LABEL`, `recall:LABEL` or `f1:LABEL`.
        min_accuracy: As in `predict`. The result's `vouched` says how that went.
        rates: As in `predict`.
        cost: As in `predict`.
        threshold: As in `predict`.
        top: Also score this many labels for each row.
        cascade: As in `predict`. The result's `by_tokens` says how that went.
        max_loss: As in `predict`.
        reading: How to read the rows, where ctc should not work that out.
        on_event: Called with notices and progress. By default, warnings are issued as `CtcWarning`.

    Returns:
        Accuracy and F1, each label's scores, and the commonest mistakes.

    Raises:
        BadInput: The model has no such task, or the data cannot be read as labelled rows.
        FellShort: A score is under what `require` asks. The error's `report` has all the scores.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> scores = ctc.evaluate("model", "examples/tickets-test.csv")
        >>> scores.rows, scores.majority
        (40, 25.0)
        >>> [each.label for each in scores.classes]
        ['account', 'billing', 'delivery', 'returns']
    """
    check_requirements(require or {})
    rule = {"rates": rates, "cost": cost, "threshold": threshold, "min_accuracy": min_accuracy}
    options = options_of(top=top, cascade=cascade, max_loss=max_loss, **rule)
    predictor = as_predictor(model, on_event, progress=True)
    known = predictor.tasks[index := find_task(predictor, task)]
    require_rule(predictor, options.rule, [index])
    table, spelt = read_for(known, data, reading, on_event), {label_key(label): label for label in known.labels}
    own = {labels: tuple(spelt.get(label_key(each), each) for each in labels) for labels in {*table.label_sets}}
    truth = [own[labels] for labels in table.label_sets]
    found = judged(truth, _answers(predictor, index, table.rows, options, on_event))
    notice_one_label(known, truth, predicted := found["labels"].tolist(), on_event)
    scored = compare(known, table.rows, truth, predicted)
    scored = replace(scored, skipped=len(table.skipped), **decision_scores(known, truth, found, options))
    if missed := " ".join(shortfalls(scored, require or {})):
        raise FellShort(f"'{known.name}' falls short: {missed}", scored)
    return scored


def _answers(
    predictor: Predictor, index: int, rows: Sequence[Row], options: Options, notify: Listener
) -> Iterator[Answer]:
    task, scorer, tell = predictor.tasks[index], predictor.scorer(index), cache(notify)
    if options.rule.rates == "auto" and scorer and len(rows) > (size := shard_size(rows, len(task.labels))):
        logits = predictor.score({index: tuple(rows[:: len(rows) // size + 1])})[index].logits
        rates = tuple(zip(task.labels, estimated_rates(task, scorer, logits - scorer.lean, tell).tolist(), strict=True))
        options = replace(options, rule=replace(options.rule, rates=rates))
    for run in runs(rows, len(task.labels)):
        (scored,) = scores_for(predictor, [(index, options, run)], tell)
        answers = as_fields(task, decide(task, scorer, scored.logits, options.rule, tell), options.top)
        yield from (
            Answer(**said, task_confidence=None, fit=None, by_tokens=e)
            for said, e in zip(answers, scored.by_tokens, strict=True)
        )
