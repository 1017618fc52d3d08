"""Take rows into a task's statistics. On the way each is scored without itself, which calibrates the head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ctc.data.task import Row
from ctc.events import Listener, Progress
from ctc.heads.fitting import FOLDS
from ctc.heads.statistics.blend import blended, faded, refined
from ctc.heads.statistics.discriminant import closeness, feature_evidence, fit_discriminant
from ctc.heads.statistics.ledger import Fingerprints, beyond, entered, fingerprints, look_up
from ctc.heads.statistics.moments import with_rows
from ctc.heads.statistics.record import Statistics, View, with_moments
from ctc.heads.statistics.terms import term_sets
from ctc.heads.statistics.tokens import Change, token_scores, with_terms
from ctc.heads.statistics.usual import with_closeness
from ctc.heads.targets import Counts, Groups, Members

# Rows, and rows times classes, that are taken in at once.
_MOST_ROWS, _MOST_SCORES = 50_000, 8_000_000


@dataclass(frozen=True)
class Texts:
    """The distinct texts of some rows, in the order of their fingerprints, so that the rows' order decides nothing."""

    fingerprints: Fingerprints
    # For each text its first row, and for each row its text.
    first: Int[Tensor, " rows"]
    places: Int[Tensor, " given"]
    members: Members
    # Whether the task has learned the text, and under which labels.
    known: Bool[Tensor, " rows"]
    former: Members
    # Whether it is new, or has other labels now.
    news: Bool[Tensor, " rows"]


@dataclass(frozen=True)
class Absorbed:
    statistics: Statistics
    # For each text, under each view: its logits from statistics that did not hold it.
    unseen: Float[Tensor, "views rows classes"]
    # Where those mean something: the text was new, and its labels had other rows.
    scored: Bool[Tensor, " rows"]


def distinct_texts(statistics: Statistics, rows: Sequence[Row], members: Members) -> Texts:
    """A text that comes again counts once, with all the labels that it was given."""
    texts, places = fingerprints(rows).unique(return_inverse=True)
    first = torch.full((len(texts),), len(rows)).scatter_reduce(0, places, torch.arange(len(rows)), "amin")
    members = torch.zeros(len(texts), members.shape[1]).index_add(0, places, members).clamp(max=1)
    known, former = look_up(statistics.ledger, texts, statistics.classes)
    news, untold = ~known | (members != former).any(dim=1), beyond(statistics.ledger, texts)
    # If all that a full ledger can tell of are repeats, so are the rest.
    repeat = int((~untold).sum()) >= 20 and not news[~untold].any()
    return Texts(texts, first, places, members, known, former, news & (not repeat))


def absorb(
    statistics: Statistics,
    texts: Texts,
    rows: Sequence[Row],
    features: Float[Tensor, "views given width"],
    notify: Listener,
    unprompted: Bool[Tensor, " given"] | None = None,
) -> Absorbed:
    """The statistics with the texts that are news. `features` are the rows', levelled, under each view's prompt.

    If the prompt was trained on some of the rows, `unprompted` marks the others. Only they calibrate its view.
    """
    unseen = torch.zeros(len(features), *texts.members.shape)
    scored = torch.zeros(len(texts.first), dtype=torch.bool)
    news = texts.news.nonzero()[:, 0]
    for part in news.split(min(_MOST_ROWS, _MOST_SCORES // statistics.classes)) if len(news) else ():
        own, target = texts.first[part], statistics.target
        joining, leaving = target.groups(texts.members[part]), target.groups(texts.former[part])
        terms = term_sets([rows[row] if statistics.tokens else () for row in own.tolist()])
        change = Change(terms, joining, leaving * texts.known[part, None], texts.members[part], texts.former[part])
        trusted = None if unprompted is None else unprompted[own]
        statistics, unseen[:, part], scored[part] = _absorb(statistics, change, features[:, own], trusted, notify)
    ledger = entered(statistics.ledger, texts.fingerprints[news], texts.members[news])
    return Absorbed(replace(statistics, ledger=ledger), unseen, scored)


def _absorb(
    before: Statistics,
    change: Change,
    features: Float[Tensor, "views rows width"],
    unprompted: Bool[Tensor, " rows"] | None,
    notify: Listener,
) -> tuple[Statistics, Float[Tensor, "views rows classes"], Bool[Tensor, " rows"]]:
    target = before.target
    dense, words, scored = _cross_validated(before, change, features, notify)
    after = _with_change(before, change, features)
    notify(Progress("fitting", FOLDS + 1, FOLDS + 1))
    log_prior, share = target.log_prior(after.counts), _still_telling(before.counts, after.counts)
    views: list[View] = []
    unseen = []
    for view, own in zip(after.views, dense, strict=True):
        evidence, blend, trusted = target.evidence(own, words, after.counts), faded(view.blend, share), scored
        if views and unprompted is not None:
            # The few rows that the prompt has not seen weigh as much as all that the neutral view has.
            trusted = scored & unprompted
            blend = faded(views[0].blend, float(trusted.sum() / scored.sum().clamp(min=1)))
        if trusted.any():
            blend = refined(blend, target, evidence[trusted], change.members[trusted], log_prior)
        views.append(replace(view, blend=blend, usual=with_closeness(view.usual, closeness(own[scored]), share)))
        unseen.append(blended(blend, evidence, log_prior))
    return replace(after, views=tuple(views)), torch.stack(unseen), scored


def _cross_validated(
    before: Statistics, change: Change, features: Float[Tensor, "views rows width"], notify: Listener
) -> tuple[Float[Tensor, "views rows groups 4"], Members, Bool[Tensor, " rows"]]:
    """The features' and the tokens' evidence for each new text, from statistics that lack its fold."""
    rarest = (change.joining / change.joining.sum(dim=0).clamp(min=1)).argmax(dim=1)
    # Dealing the rows out in the order of their labels stratifies the folds. A correction is in none.
    folds = torch.where(change.leaving.any(dim=1), -1, rarest.argsort(stable=True).argsort() % FOLDS)
    dense, words = torch.zeros(len(features), *change.joining.shape, 4), torch.zeros_like(change.members)
    scored = torch.zeros(len(folds), dtype=torch.bool)
    for fold in range(FOLDS):
        if (held := folds == fold).any():
            trial = _with_change(before, _rows_of(change, ~held), features[:, ~held])
            for place, view in enumerate(trial.views):
                dense[place, held] = feature_evidence(
                    fit_discriminant(view.moments, trial.names, view.drawn), features[place, held]
                )
            if trial.tokens:
                words[held] = token_scores(trial.tokens, _rows_of(change, held).terms)
            scored[held] = ~change.joining[held][:, trial.counts == 0].any(dim=1)
        notify(Progress("fitting", fold + 1, FOLDS + 1))
    return dense, words, scored


def _rows_of(change: Change, chosen: Bool[Tensor, " rows"]) -> Change:
    tables = (change.joining, change.leaving, change.members, change.former)
    return Change(change.terms[chosen.numpy()], *(table[chosen] for table in tables))


def _with_change(before: Statistics, change: Change, features: Float[Tensor, "views rows width"]) -> Statistics:
    signs: Groups = change.joining - change.leaving
    if not len(signs):
        return before
    views = tuple(
        with_moments(view, with_rows(view.moments, own, signs), before.names)
        for view, own in zip(before.views, features, strict=True)
    )
    balance = before.target.balance(views[0].moments.counts)
    tokens = before.tokens and with_terms(before.tokens, change, before.counts, balance)
    return replace(before, views=views, tokens=tokens)


def _still_telling(before: Counts, after: Counts) -> float:
    """The share of what earlier rows showed of the head that still holds: less, the more their groups have grown."""
    return float(before @ (before / after.clamp(min=1)).clamp(max=1) / before.sum()) if before.any() else 1.0
