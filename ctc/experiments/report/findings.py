"""A study's figures: means and deviations over seeds, paired tests, and forward transfer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from ctc.core import metrics
from ctc.errors import unknown
from ctc.experiments.report import published
from ctc.experiments.report.protocol import off_protocol
from ctc.experiments.report.studies import Study, Variant

# With two pairs the test has one degree of freedom, and says next to nothing.
FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Spread:
    mean: float
    # The sample standard deviation. One value has none.
    deviation: float | None
    count: int


@dataclass(frozen=True)
class Score:
    """The final average, in one order or over all. Either figure may be lacking."""

    ours: Spread | None
    papers: float | None


@dataclass(frozen=True)
class PairedTest:
    pairs: int
    # The variant less the baseline.
    difference: float | None
    p_value: float | None
    # Why there is no p-value.
    reason: str = ""
    # The difference's 95% confidence interval, wherever there is a p-value.
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Summary:
    variant: Variant
    by_order: tuple[Score, ...]
    overall: Score
    # The settings that keep the paper's figures from being comparable.
    off_protocol: tuple[str, ...]
    # None for the baseline, and where there is none.
    test: PairedTest | None
    forgetting: float
    forward_transfer: float | None
    seconds: float
    stored_bytes: float | None
    # Only for class-incremental runs.
    incremental_accuracy: Spread | None


@dataclass(frozen=True)
class Findings:
    study: Study
    baseline: Variant | None
    summaries: tuple[Summary, ...]


def summarise(studies: Sequence[Study], baseline: str | None) -> list[Findings]:
    """Each study's figures, tested against `baseline` or else its first variant, which is InfoComp if that is there."""
    labels = [*dict.fromkeys(variant.label for study in studies for variant in study.variants)]
    if baseline is not None and baseline not in labels:
        raise unknown("baseline", baseline, labels)
    bases = (next((each for each in study.variants if baseline in (None, each.label)), None) for study in studies)
    return [
        Findings(study, base, tuple(_summary(study, variant, base) for variant in study.variants))
        for study, base in zip(studies, bases, strict=True)
    ]


def spread(values: Iterable[float]) -> Spread | None:
    known = list(values)
    return Spread(fmean(known), stdev(known) if len(known) > 1 else None, len(known)) if known else None


def paired_test(variant: Variant, baseline: Variant) -> PairedTest:
    from scipy.stats import ttest_rel

    trials = [trial for trial in variant.runs if trial in baseline.runs]
    ours, theirs = ([each.runs[trial].average for trial in trials] for each in (variant, baseline))
    gaps = spread(one - other for one, other in zip(ours, theirs, strict=True))
    if gaps is None or gaps.count < FEWEST_PAIRS:
        reason = f"the test needs {FEWEST_PAIRS} pairs of runs with the same order and seed, and has {len(trials)}"
        return PairedTest(len(trials), gaps.mean if gaps else None, None, reason)
    if (gaps.deviation or 0) < 1e-9:
        return PairedTest(gaps.count, gaps.mean, None, "every pair differs by the same amount, so t is undefined")
    test = ttest_rel(ours, theirs)
    low, high = map(float, test.confidence_interval())
    return PairedTest(gaps.count, gaps.mean, float(test.pvalue), interval=(low, high))


def _summary(study: Study, variant: Variant, baseline: Variant | None) -> Summary:
    runs, sizes = list(variant.runs.values()), [run.stored_bytes for run in variant.runs.values()]
    return Summary(
        variant=variant,
        by_order=tuple(score_over(variant, [order]) for order in study.orders),
        overall=score_over(variant, study.orders),
        off_protocol=tuple(dict.fromkeys(name for run in runs for name in off_protocol(run.spec))),
        test=paired_test(variant, baseline) if baseline and baseline is not variant else None,
        forgetting=fmean(run.forgetting for run in runs),
        forward_transfer=_forward_transfer(study, variant),
        seconds=fmean(run.seconds for run in runs),
        stored_bytes=fmean(filter(None, sizes)) if all(sizes) else None,
        incremental_accuracy=spread(each for run in runs if (each := run.average_incremental_accuracy) is not None),
    )


def score_over(variant: Variant, orders: Sequence[str]) -> Score:
    """The mean over these orders. Only seeds that ran in all of them count, or a missing run would tilt it."""
    seeds = [seed for seed in {seed for _, seed in variant.runs} if all((o, seed) in variant.runs for o in orders)]
    ours = spread(fmean(variant.runs[order, seed].average for order in orders) for seed in seeds)
    numbers = {variant.runs[order, seed].spec.order for order in orders for seed in seeds}
    return Score(ours, published.figure(published.row_of(variant.spec), variant.spec.shots, numbers) if ours else None)


def _forward_transfer(study: Study, variant: Variant) -> float | None:
    """The mean gain over the `per-task` runs with the same settings, but for options and chosen ones."""

    def training(each: Variant) -> dict[str, object]:
        return {name: value for name, value in each.settings.items() if name not in (*each.spec.options, *study.chosen)}

    alone = (each for each in study.variants if each.spec.method == "per-task" and training(each) == training(variant))
    match = next(alone, variant)
    if match is variant or not variant.spec.task_known or variant.spec.increments:
        return None
    trials = (trial for trial in variant.runs if trial in match.runs)
    gain = spread(metrics.forward_transfer(variant.runs[trial].scores, match.runs[trial].scores) for trial in trials)
    return gain.mean if gain else None
