"""Learn rows: score each by 5-fold cross-validation, add them all to the statistics, and calibrate on those scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from ctc.events import Listener, Progress
from ctc.statistics.algebra import with_rows
from ctc.statistics.arrays import ByGroup, Counts, Logits, Mask, zeros
from ctc.statistics.cascade import Bins, by_words, margins_of
from ctc.statistics.density import log_density, with_densities
from ctc.statistics.deriving import fits_of, words_of
from ctc.statistics.empty_labels import held_back, released
from ctc.statistics.experts import evidence_of, scores_of
from ctc.statistics.outcomes import Ancestors, both, outcomes_of
from ctc.statistics.priors import priors_of
from ctc.statistics.record import Start, Statistics, View, ViewName, skew
from ctc.statistics.screening import learnable_terms
from ctc.statistics.size_bias import SizeBias, refined
from ctc.statistics.stacking import calibrated, discounted, stacked
from ctc.statistics.texts import Encoded, Texts
from ctc.statistics.token_ridge import term_vectors
from ctc.statistics.weighing import relative

FOLDS = 5


@dataclass(frozen=True)
class Learning:
    statistics: Statistics
    # For each view, each text's logits from statistics that did not hold it.
    held_out: Mapping[ViewName, Logits]
    # Where those mean something: the text was new and not picked, and its labels had other rows.
    scored: Mask


@dataclass(frozen=True)
class _CrossValidated:
    # By view and expert.
    scores: Mapping[ViewName, Mapping[str, ByGroup]]
    scored: Mask
    # What the cascade's classifier gave, if the task has one.
    words: tuple[Logits, Bins] | None


def learn_rows(
    statistics: Statistics,
    rows: Encoded,
    notify: Listener,
    unprompted: Mask | None = None,
    *,
    picked: Mask | None = None,
    ancestors: Ancestors | None = None,
    families: Int[np.ndarray, " rows"] | None = None,
) -> Learning:
    """The statistics with the texts under the labels that they have now. Memory bounds them to a shard.

    If the prompt was trained on some of the texts, `unprompted` marks the others. Only those calibrate its view.
    Texts that were `picked` by their labels are no sample of what the task will see, so they calibrate nothing.
    Texts of one family, which are near copies, are held out together.
    """
    texts, members = rows.texts, rows.texts.members
    first = statistics.counts if statistics.counts.any() else members.sum(axis=0)
    before = replace(released(statistics), start=statistics.start or Start(named=False, skew=skew(first)))
    if not texts.rows:
        return Learning(held_back(before), dict.fromkeys(before.views, members), texts.known)
    before = replace(before, by_shares=True)
    known = {*before.tokens.terms.tolist()} if before.tokens else set()
    vectors = term_vectors(rows.terms, learnable_terms(texts.rows, known))
    fair = ~texts.known if picked is None else ~(texts.known | picked)
    folds = _folds(before, rows, fair, np.arange(len(members)) if families is None else families)
    tried, after = _cross_validate(before, rows, vectors, folds, notify), with_rows(before, rows, vectors)
    discount = _discount(before.counts, after.counts)
    learning = _with_size_biases(_calibrate(after, tried, texts, discount, unprompted), discount, texts, unprompted)
    learning = _with_outcomes(learning, tried.words, discount, before.counts, texts, unprompted, ancestors)
    notify(Progress("fitting", FOLDS + 1, FOLDS + 1))
    return replace(learning, statistics=held_back(learning.statistics))


def _folds(
    statistics: Statistics, rows: Encoded, wanted: Mask, families: Int[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """-1 for a text that is not wanted."""
    groups = statistics.target.groups(rows.texts.members)
    rarest = (groups / groups.sum(axis=0).clip(1)).argmax(axis=1)
    _, first, places = np.unique(families, return_index=True, return_inverse=True)
    # Dealing the families out in the order of their labels stratifies the folds.
    return np.where(wanted, (rarest[first].argsort(stable=True).argsort() % FOLDS)[places], -1)


def _cross_validate(
    before: Statistics, rows: Encoded, vectors: csr_array, folds: Int[np.ndarray, " rows"], notify: Listener
) -> _CrossValidated:
    """Each expert's scores for each text, from statistics that have all the rows but those of its fold."""
    groups, scored = before.target.groups(rows.texts.members), np.zeros_like(rows.texts.known)
    scores = {name: {each: zeros(*groups.shape) for each in view.stack.experts} for name, view in before.views.items()}
    words = (np.zeros_like(rows.texts.members), np.zeros_like(folds)) if words_of(before) else None
    for fold in range(FOLDS):
        if (held := folds == fold).any():
            trial, unseen = with_rows(before, rows[~held], vectors[~held]), rows[held]
            for name, view in trial.views.items():
                for expert, own in scores_of(fits_of(view, trial.summary(name)), unseen.inputs(name)).items():
                    scores[name][expert][held] = own
            if words:
                words[0][held], words[1][held] = by_words(words_of(trial), unseen.texts.rows)
            scored[held] = ~groups[held][:, trial.counts == 0].any(axis=1)
        notify(Progress("fitting", fold + 1, FOLDS + 1))
    return _CrossValidated(scores, scored, words)


def _calibrate(
    statistics: Statistics, tried: _CrossValidated, texts: Texts, discount: float, unprompted: Mask | None
) -> Learning:
    """The statistics with each view's stack and density quantiles refined by the cross-validated scores."""
    views, held_out = dict[ViewName, View](), dict[ViewName, Logits]()
    weights, shift = relative(statistics, texts.members, texts.weights), priors_of(statistics, "plain").shift
    for name, view in statistics.views.items():
        summary, stack, trusted = statistics.summary(name), discounted(view.stack, discount), tried.scored
        if name == "prompted" and unprompted is not None:
            trusted = tried.scored & unprompted
            if not stack.precision.any():
                # The few rows that the prompt has not seen weigh as much as all that calibrated the plain view.
                stack = discounted(views["plain"].stack, float(trusted.sum() / max(tried.scored.sum(), 1)))
        evidence = evidence_of(tried.scores[name], stack.experts, statistics.target)
        if trusted.any():
            own = evidence if trusted.all() else evidence.compress(trusted, axis=1)
            stack = calibrated(stack, summary, own, texts.members[trusted], weights[trusted])
        density = with_densities(view.density, log_density(tried.scores[name])[tried.scored], discount)
        views[name] = replace(view, stack=stack, density=density)
        held_out[name] = stacked(stack.weights, evidence, summary.log_prior + shift)
    return Learning(replace(statistics, views=views), held_out, tried.scored)


def _with_size_biases(learning: Learning, discount: float, texts: Texts, unprompted: Mask | None) -> Learning:
    after, views = learning.statistics, dict(learning.statistics.views)
    for name, logits in learning.held_out.items():
        trusted = learning.scored if name == "plain" or unprompted is None else learning.scored & unprompted
        if trusted.any() and not after.target.multi_label:
            ratios = logits[trusted] - after.summary(name).log_prior - priors_of(after, name).shift
            # A new prompt's starts from the plain view's.
            old = views[name].size_bias if views[name].size_bias.precision else SizeBias(views["plain"].size_bias.power)
            weights = texts.weights[trusted] / texts.weights[trusted].mean()
            new = refined(old, discount, ratios, texts.members[trusted], weights, after.counts)
            views[name] = replace(views[name], size_bias=new)
    return replace(learning, statistics=replace(after, views=views))


def _with_outcomes(
    learning: Learning,
    words: tuple[Logits, Bins] | None,
    discount: float,
    before: Counts,
    texts: Texts,
    unprompted: Mask | None,
    ancestors: Ancestors | None,
) -> Learning:
    """With the scored texts counted. One that the prompt was trained on counts by its score under no prompt."""
    after, scored, views = learning.statistics, learning.scored, dict(learning.statistics.views)
    # Earlier rows also had fewer labels to be mistaken for.
    then, now = (int(np.count_nonzero(each)) for each in (before, after.counts))
    discount *= min(then / max(now, 1), 1.0)
    fair = {name: logits - priors_of(after, name).lean for name, logits in learning.held_out.items()}
    for name, own in fair.items():
        logits = own if unprompted is None else np.where(unprompted[:, None], own, fair["plain"])
        truth, lean = (texts.members[scored], texts.weights[scored]), priors_of(after, name).lean
        new, margins = outcomes_of(after.target, logits[scored], *truth, ancestors), discount * views[name].margins
        if words:
            margins = margins + margins_of(words[0][scored], words[1][scored], logits[scored] + lean, lean, *truth)
        views[name] = replace(views[name], outcomes=both(discount * views[name].outcomes, new), margins=margins)
    return replace(learning, statistics=replace(after, views=views))


def _discount(before: Counts, after: Counts) -> float:
    """How much earlier calibration still counts. The more its rows' groups have grown, the more the experts differ."""
    return float(before @ (before / after.clip(1)).clip(max=1) / before.sum()) if before.any() else 1.0
