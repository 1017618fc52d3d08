"""The seed is the unit of the report's statistics, since its runs in every order share their rows."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from ctc.events import ignore
from ctc.experiments.report.findings import paired_test, summarise
from ctc.experiments.report.studies import sort_into_studies
from tests.experiments.report.made_up import result_of

ORDERS, METHODS = (1, 2, 3, 4), ("infocomp", "probe")
# Which runs of probe there are, by order and seed. InfoComp has them all.
GRIDS = {
    "whole": [*product(ORDERS, range(3))],
    "one run failed": [*product(ORDERS, range(3))][1:],
    "one seed in all orders": [*product(ORDERS, [0]), *product([1], range(1, 5))],
    "ragged": [(order, seed) for order, seed in product(ORDERS, range(5)) if (order + 2 * seed) % 5 < 3],
}


def simulated(grid, gain, experiments):
    """The tests of probe, which is truly `gain` ahead. A seed's rows sway a method far more than an order does."""
    trials = {"infocomp": [*product(ORDERS, range(5))], "probe": GRIDS[grid]}
    runs = [result_of(50, method=name, order=order, seed=seed) for name in METHODS for order, seed in trials[name]]
    (study,) = sort_into_studies({Path(str(number)): run for number, run in enumerate(runs)}, (), ignore)
    random = np.random.default_rng(0)

    def drawn(variant, mean):
        luck = random.normal(mean, 1.0, 5)
        scored = {t: replace(r, scores=((random.normal(luck[t[1]], 0.3),),)) for t, r in variant.runs.items()}
        return replace(variant, runs=scored)

    baseline, other = study.variants
    return [paired_test(drawn(other, 50 + gain), drawn(baseline, 50)) for _ in range(experiments)]


@pytest.mark.slow
@pytest.mark.unchecked
@pytest.mark.parametrize("grid", GRIDS)
def test_with_no_true_difference_one_p_value_in_twenty_is_significant(grid):
    # Three standard errors of the share are 0.017.
    assert np.mean([test.p_value < 0.05 for test in simulated(grid, 0, 1500)]) == pytest.approx(0.05, abs=0.017)


@pytest.mark.slow
@pytest.mark.unchecked
@pytest.mark.parametrize("grid", GRIDS)
def test_a_true_difference_is_found_and_nineteen_intervals_in_twenty_hold_it(grid):
    tests = simulated(grid, 8, 1000)
    assert np.mean([test.p_value < 0.05 for test in tests]) > 0.95
    assert np.mean([test.interval[0] < 8 < test.interval[1] for test in tests]) == pytest.approx(0.95, abs=0.021)


def test_more_orders_of_the_same_seeds_do_not_narrow_the_interval(add, records):
    for order, (seed, gap) in product((1, 2), enumerate((1, 2, 3))):
        add(60, order=order, seed=seed)
        add(60 + gap + (order - 1.5), order=order, seed=seed, method="probe")
    probe = records()[1]
    # The seeds' means are 1, 2 and 3, whose standard error is 1/√3, and t is 4.303.
    assert [float(probe[f"difference_{end}"]) for end in ("low", "high")] == pytest.approx([-0.484, 4.484], abs=1e-3)
    assert probe["pairs"] == "3"


def test_one_seed_in_many_orders_gives_no_test_and_says_why(add, report, records):
    for order in ORDERS:
        add(60, order=order)
        add(61 + order / 10, order=order, method="probe")
    probe = records()[1]
    assert [probe[name] for name in ("pairs", "p_value", "difference_low", "deviation")] == ["1", "", "", ""]
    assert "The orders of one seed share their rows" in report().out


def test_a_seed_counts_once_however_many_orders_it_ran_in(add, report, records):
    for order, seed, gain in ((1, 0, 6), (2, 0, 6), (3, 0, 6), (1, 1, 0), (1, 2, 0)):
        add(60 + gain, order=order, seed=seed)
        add(60, order=order, seed=seed, method="per-task")
    ours, alone = records()
    assert (ours["forward_transfer"], alone["difference"]) == ("2.0", "-2.0")
    assert "For per-task, some seeds lack an order" in report().out


def test_the_incremental_accuracy_has_no_deviation_over_one_seed():
    run = result_of(50, tasks=["things"], increments=2)
    (study,) = sort_into_studies({Path("a"): run}, (), ignore)
    twice = replace(study.variants[0], runs={("a", 0): run, ("b", 0): replace(run, scores=((70.0,),))})
    (findings,) = summarise([replace(study, orders=("a", "b"), variants=(twice,))], None)
    assert vars(findings.summaries[0].incremental_accuracy) == {"mean": 60, "deviation": None, "count": 1}
