"""What a report keeps apart, and what it says beside a method's name."""

import re

import pytest

import ctc
from ctc.experiments.report import plots

CTC = "ctc-toolkit"


@pytest.fixture
def formats(report, monkeypatch):
    """The report in each format that has tables."""
    monkeypatch.setattr(plots, "plots", lambda *_: [])
    return lambda: [report("--format", each).out for each in ("terminal", "markdown", "latex", "html")]


def test_methods_are_tested_only_against_those_that_are_told_as_much(add, report, records):
    for seed in range(3):
        for score, method in ((70, "infocomp"), (20, "finetune"), (40, "replay")):
            add(score + seed * score / 10, method=method, seed=seed)
        add(60, method="replay", task_known=True, seed=seed)
    assert [(row["study"], row["method"], row["baseline"]) for row in records()] == [
        ("1", "infocomp", ""),
        ("1", "replay, task_known=true", "infocomp"),
        ("2", "finetune", ""),
        ("2", "replay", "finetune"),
    ]
    assert [bool(row["p_value"]) for row in records("--baseline", "replay")] == [False, False, True, False]
    papers = report().out.partition("The paper's standard")[2]
    assert re.search(r"Task name not given.*replay: ours +44\.0.*Task name given.*infocomp: ours", papers, re.DOTALL)


def test_the_papers_row_is_not_filled_by_a_run_that_was_told_more(add, report):
    add(60, method="replay", task_known=True)
    shown = report().out
    assert ("replay" in shown, "The paper's standard" in shown) == (True, False)


@pytest.mark.parametrize(
    "other",
    [
        {"versions": {CTC: "2"}, "sources": {CTC: "a"}},
        {"versions": {CTC: "1"}, "sources": {CTC: "b"}},
        {"versions": {CTC: "1"}},
    ],
)
def test_results_of_another_ctc_stand_in_tables_of_their_own(add, report, records, other):
    add(50, versions={CTC: "1"}, sources={CTC: "a"})
    add(60, seed=1, **other)
    assert [(row["study"], row["mean"]) for row in records()] == [("1", "50.0"), ("2", "60.0")]
    titles = re.findall(r"## (.*)", report("--format", "markdown").out)
    assert (len({*titles}), titles[0].endswith("ctc 1 (source a)")) == (4, True)


def test_versions_of_a_plug_in_are_rows_of_their_own_even_for_one_seed_and_under_choose(add, records):
    for version, score in (("1.0", 50), ("1.1", 70)):
        add(score, rate=0.1, versions={"tuning": version}, sources={"tuning": "a"})
    add(40, method="probe")
    assert [(row["method"], row["mean"]) for row in records("--choose", "rate")] == [
        ("infocomp, tuning 1.0 (source a)", "50.0"),
        ("infocomp, tuning 1.1 (source a)", "70.0"),
        ("probe", "40.0"),
    ]


def test_other_libraries_are_pooled_and_named(add, report, records):
    add(50, versions={"torch": "2.1"})
    add(60, seed=1, versions={"torch": "2.2"})
    assert (records()[0]["mean"], "torch 2.1 and 2.2" in report().out) == ("55.0", True)


def test_every_format_says_what_answered(add, records, formats):
    add(50, answered_by=["trained prompt", "untrained start"])
    add(50, answered_by=["trained prompt"], method="progprompt")
    for text in formats():
        plain = text.replace(r"\dag{}", "†").replace("&#39;", "'")
        assert "untrained start (4), trained prompt (1)" in plain
        assert "† infocomp: 4 of 5 scores are without the method's training." in plain
        assert (plain.count("infocomp †"), "progprompt †" in plain, len(re.findall(r"50\.0\S*†", plain))) == (
            3,
            False,
            1,
        )
    assert [(row["tasks_without_training"], row["tasks_scored"]) for row in records()] == [("4", "5"), ("0", "5")]


def test_an_earlier_result_is_shown_as_not_saying_what_answered(add, records, formats):
    add(50)
    assert all("not recorded (5)" in text for text in formats())
    assert [(row["answered_by"], row["tasks_without_training"]) for row in records()] == [("not recorded (5)", "")]


def test_a_plot_names_what_did_not_answer(add, tmp_path):
    add(50, tasks=["reviews"], answered_by=["untrained start"])
    (findings,) = ctc.report(tmp_path)._findings
    for name, _, figure in plots._figures(findings):
        texts = figure.legends[0].texts if figure.legends else [figure.axes[0].title]
        assert "1 of 1 scores are without" in " ".join(texts[0].get_text().split()), name
