"""The cascade: a text's words answer where they are sure, and the encoder reads only the other texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Float

from ctc.data.rules import for_task, keywords_of
from ctc.data.task import Row
from ctc.errors import arg
from ctc.events import Listener, Notice
from ctc.prediction.answers import Options
from ctc.prediction.predictor import Predictor, Scored
from ctc.statistics.arrays import Logits, Mask
from ctc.statistics.cascade import Gate, by_words, gate_for, margin_percentiles

# With a lower share of the texts, the cascade would not double the speed.
_WORTHWHILE = 0.5


@dataclass(frozen=True)
class _ByWords:
    sure: Mask
    logits: Logits
    fit: Float[np.ndarray, " rows"]


def scores_for(
    predictor: Predictor, asked: Sequence[tuple[int, Options, Sequence[Row]]], notify: Listener
) -> list[Scored]:
    """For each task, its scores for some rows under some options. All that need the encoder share one call of it."""
    quick = [_gated(predictor, *each, notify) for each in asked]
    waiting, spans = dict[int, list[Row]](), []
    for (task, _, rows), own in zip(asked, quick, strict=True):
        start = len(waiting.setdefault(task, []))
        waiting[task] += compress(rows, ~own.sure) if own else rows
        spans.append((task, slice(start, len(waiting[task]))))
    encoded = predictor.score({task: rows for task, rows in waiting.items() if rows})
    return [_together(own, encoded.get(task), span) for own, (task, span) in zip(quick, spans, strict=True)]


def _together(quick: _ByWords | None, encoded: Scored | None, span: slice) -> Scored:
    if quick is None:
        assert encoded
        fit = None if encoded.fit is None else encoded.fit[span]
        return Scored(encoded.logits[span], encoded.cut[span], fit, [False] * (span.stop - span.start))
    logits, fit, cut = quick.logits.copy(), quick.fit.copy(), np.zeros_like(quick.sure)
    if encoded and encoded.fit is not None:
        for table, part in ((logits, encoded.logits), (fit, encoded.fit), (cut, encoded.cut)):
            table[~quick.sure] = part[span]
    return Scored(logits, cut.tolist(), fit, quick.sure.tolist())


def _gated(
    predictor: Predictor, place: int, options: Options, rows: Sequence[Row], notify: Listener
) -> _ByWords | None:
    if not ((gate := gate_of(predictor, place, options, notify)) and (scorer := predictor.scorer(place))):
        return None
    scores, bins = by_words(scorer.words, rows)
    return _ByWords(bins >= gate.lowest, gate.sharpness * scores, margin_percentiles(scorer.margins, bins))


def gate_of(predictor: Predictor, place: int, options: Options, notify: Listener) -> Gate | None:
    """None if all the task's texts go to the encoder. If the cascade is asked for, a notice says what it will save."""
    if options.max_loss is None:
        return None
    name, scorer = predictor.names[place], predictor.scorer(place)
    if reason := _obstacle(predictor, place, options):
        notify(Notice(f"{name}: the cascade is off, as {reason}.", warning=True))
        return None
    assert scorer
    gate, within = gate_for(scorer.margins, options.max_loss), f"for a loss of at most {options.max_loss:g} points"
    share = f"the token weights can answer about {gate.share:.0%} of its texts, {within}"
    if gate.share < _WORTHWHILE:
        held_out = f"That is by {scorer.margins[:, 0].sum():,.0f} held-out rows"
        advice = f"More rows or a higher {arg('max_loss')} may help."
        notify(Notice(f"{name}: the cascade saves little, as {share}. {held_out}. {advice}", warning=True))
    else:
        notify(Notice(f"{name}: {share}."))
    return gate if gate.share else None


def _obstacle(predictor: Predictor, place: int, options: Options) -> str | None:
    """Why the task can have no cascade, to follow "as"."""
    task, scorer = predictor.tasks[place], predictor.scorer(place)
    if task.multi_label:
        return "the task gives a text several labels"
    if not (scorer and scorer.words):
        return "the task has no token weights, or has a label with no rows"
    if rule := keywords_of(for_task(task, options.rule)):
        return f"its loss was not measured under {arg(min(rule))}"
    return f"{arg('explain', True)} needs the encoder" if options.explain else None
