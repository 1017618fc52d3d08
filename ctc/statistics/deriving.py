"""What follows from a task's statistics: its experts' fits, and the scorer that answers for it."""

from dataclasses import replace

from ctc.statistics.arrays import Arrays
from ctc.statistics.cascade import word_model
from ctc.statistics.experts import expert_named
from ctc.statistics.priors import priors_of
from ctc.statistics.record import Statistics, View
from ctc.statistics.scorer import Scorer
from ctc.statistics.small_samples import with_caution
from ctc.statistics.stacking import thresholds
from ctc.statistics.summary import Summary


def refitted(statistics: Statistics) -> Statistics:
    """With the stored fits made again. Whatever changes the moments or the names ends with this."""

    def stored_fits(view: View, summary: Summary) -> dict[str, Arrays]:
        return {expert.name: expert.fit(summary) for expert in map(expert_named, view.stack.experts) if expert.stored}

    views = {n: replace(view, fits=stored_fits(view, statistics.summary(n))) for n, view in statistics.views.items()}
    return replace(statistics, views=views)


def fits_of(view: View, summary: Summary) -> dict[str, Arrays]:
    """By name, the fit of each expert in the view's stack."""
    return {name: view.fits.get(name) or expert_named(name).fit(summary) for name in view.stack.experts}


def words_of(statistics: Statistics) -> Arrays:
    """The cascade's classifier. A task has none if it has no token weights, or gives a text several labels."""
    if statistics.target.multi_label or not statistics.tokens:
        return {}
    priors = priors_of(statistics, "plain")
    return word_model(statistics.tokens, priors.logits + priors.lean)


def scorer_of(statistics: Statistics) -> Scorer:
    view, summary = statistics.views[statistics.answering], statistics.summary(statistics.answering)
    priors = priors_of(statistics, statistics.answering)
    scorer = Scorer(
        multi_label=statistics.target.multi_label,
        fits=fits_of(view, summary),
        weights=dict(zip(view.stack.experts, view.stack.weights.T, strict=True)),
        bias=summary.log_prior,
        thresholds=thresholds(view.stack, summary),
        quantiles=view.density.values,
        tail=statistics.tuning.tail,
        lean=priors.lean,
        prior=priors.logits,
        outcomes=view.outcomes,
        margins=view.margins,
        # Its words would give a label with no rows to no text, and no held-out row has shown what that costs.
        words=words_of(statistics) if statistics.counts.all() else {},
    )
    scorer = with_caution(scorer, summary, statistics.start, view.density.rows) if statistics.start else scorer
    return replace(scorer, bias=scorer.bias + priors.shift)
