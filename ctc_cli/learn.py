"""`ctc learn`."""

import csv
import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from ctc.core.metrics import accuracy_interval
from ctc.core.units import rows
from ctc_cli import flags
from ctc_cli.evaluate import class_table
from ctc_cli.flags import argument, option, switch
from ctc_cli.progress import interruptible, show_progress
from ctc_cli.terminal import REFUSED, plain, print_json, stderr, stdout, table

if TYPE_CHECKING:
    from ctc import Evaluation, LearnReport
    from ctc.api.reports import Changes, Verdict

_WEAKEST = 5
_FEW_ROWS = 100


def learn(
    model: flags.ModelFolder,
    file: Annotated[str | None, argument("[FILE]", flags.LABELLED_FILE)] = None,
    name: Annotated[str | None, option("The task's name. Default: the file's.", "TASK")] = None,
    test: Annotated[str | None, option("Rows to score on at the end.", "FILE")] = None,
    validation: Annotated[str | None, option("Use these rows in place of a held-out tenth.", "FILE")] = None,
    template: Annotated[str | None, option("Such as '{text} It was \\[MASK].', with a column in {}.", "TEXT")] = None,
    replace: Annotated[bool, switch("--replace", "Replace a task of the same name.")] = False,
    update: Annotated[bool, switch("--update", "Add rows, labels or corrections to a task.")] = False,
    moved_from: Annotated[str | None, option("The rows stand for a part of this label.", "LABEL", "--from")] = None,
    force: Annotated[bool, switch("--force", "Learn even what seems harmful or too easy.")] = False,
    dry_run: Annotated[bool, switch("--dry-run", "Report, and change nothing.")] = False,
    labels: Annotated[str | None, option("Learn these from their names. No file is needed.", "A,B,…")] = None,
    ordered: Annotated[str | None, option("All the labels, from the lowest to the highest.", "A,B,…")] = None,
    levels: Annotated[str | None, option("What stands between a label's levels, such as a colon.", "MARK")] = None,
    weight: Annotated[str | None, option("The column that says how much each row counts for.", "COL")] = None,
    effort: Annotated[str | None, option("quick (no prompt), usual (default) or best (slowest).", "LEVEL")] = None,
    json: flags.Json = False,
    ray: flags.Ray = None,
    *,
    file_flags: flags.Table,
    training: flags.Training,
) -> None:
    """Learn a labelled file as a new task, or as an update to one."""
    import ctc
    from ctc.spec import Settings

    settings = training.settings(Settings, effort=effort)
    with interruptible("The model is whole; 'ctc info' shows its tasks."), show_progress() as listener:
        try:
            report = ctc.learn(
                model,
                None if file is None else flags.source(file),
                name=name,
                reading=dataclasses.replace(file_flags.reading, weight=weight),
                validation=validation,
                test=test,
                template=template,
                replace=replace,
                update=update,
                moved_from=moved_from,
                force=force,
                dry_run=dry_run,
                labels=_listed(labels),
                ordered=_listed(ordered),
                levels=levels,
                settings=settings,
                ray=ray,
                on_event=listener,
            )
        except ctc.Refused as refusal:
            report = refusal.report
    if json:
        print_json(report)
    else:
        show_report(report)
        for other in report.others:
            stdout().print()
            show_report(other)
    if report.harmful and not force:
        outcome = "This would be refused" if dry_run else "Refused, and nothing was changed"
        message = f"{outcome}. {next(iter(report.harmful.values()))} To learn it all the same, pass --force."
        stderr().print(plain(message), style="bold red", soft_wrap=True)
        raise typer.Exit(REFUSED)


def _listed(typed: str | None) -> list[str]:
    return next(csv.reader([typed or ""], skipinitialspace=True), [])


def show_report(report: "LearnReport") -> None:
    console = stdout()
    if report.verdict:
        _show_verdict(report.verdict)
    console.print(plain(report.summary), style="bold", soft_wrap=True)
    if report.cut:
        pieces = f"{report.pieces} pieces of " if report.pieces > 1 else ""
        console.print(f"{report.cut:.1f}% of the texts were cut to {pieces}{report.max_length} tokens.")
    changes, held_out = report.changes, "Held out"
    if changes:
        held_out = "New rows, held out"
        if changes.prompt:
            console.print(str(changes.prompt), soft_wrap=True)
        if changes.total_rows:
            console.print("", _changes_table(changes))
        if changes.rivals:
            console.print("In brackets: the share of the new label's rows that got the old one before this update.")
    before = report.test_before
    named = ((held_out, report.held_out), ("Test, before", before), ("Test", report.test))
    scored = {name: each for name, each in named if each}
    if not scored:
        picked = changes and report.train_rows
        why = "These rows give no fair score" if picked else "No rows could be held out, so there is no score"
        console.print(f"{why}. Pass --test{'' if picked else ', or add more rows'}.")
        return
    name, last = [*scored.items()][-1]
    kinds = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "majority": "Majority baseline"}
    if last.micro_f1 is not None:
        kinds = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "accuracy": "All right"}
    scores = table("", "Rows", *kinds.values(), numbers=4)
    for part, each in scored.items():
        scores.add_row(part, f"{each.rows:,}", *(f"{getattr(each, kind):.1f}" for kind in kinds))
    console.print("", scores)
    if last.rows < _FEW_ROWS and last.micro_f1 is None:
        low, high = accuracy_interval(last.accuracy, last.rows)
        doubt = f"With only {rows(last.rows)}, the true accuracy could be anywhere from {low:.0f} to {high:.0f}."
        console.print(f"\n{doubt}{'' if report.test else ' Pass --test to score on more.'}", soft_wrap=True)
    if before:
        console.print("", _before_and_after(before, last))
    elif weakest := sorted((c for c in last.classes if c.f1 < 100 and c.rows), key=lambda c: c.f1)[:_WEAKEST]:
        console.print("", class_table(f"Weakest classes ({name.lower()})", weakest))


def _show_verdict(verdict: "Verdict") -> None:
    console = stdout()
    console.print(plain(str(verdict)), style="bold red" if verdict.harms else "bold", soft_wrap=True)
    for harm in verdict.harms:
        console.print(plain(harm), soft_wrap=True)
    if verdict.rows:
        shown = table("Text", "Its label", "The model's")
        for each in verdict.rows:
            shown.add_row(*map(plain, (each.text, ", ".join(each.labels), ", ".join(each.predicted))))
        console.print("", shown, "")


def _changes_table(changes: "Changes") -> Table:
    rivals = ("Likely to take texts from",) if changes.rivals else ()
    result = table("Label", *rivals, "Rows added", "Rows in all", numbers=2)
    for label in sorted(changes.total_rows, key=lambda label: label not in changes.added_labels):
        taken = ", ".join(f"{each.old_label} ({each.share:.0f}%)" for each in changes.rivals if each.label == label)
        texts = (f"{label} (new)" if label in changes.added_labels else label, *(taken for _ in rivals))
        result.add_row(*map(plain, texts), f"{changes.new_rows[label]:,}", f"{changes.total_rows[label]:,}")
    return result


def _before_and_after(before: "Evaluation", after: "Evaluation") -> Table:
    result = table("Label", "Test rows", "F1 before", "F1 after", "Change", numbers=4)
    old = {each.label: each.f1 for each in before.classes}
    for each in (each for each in after.classes if each.rows):
        then = old.get(each.label, 0.0)
        result.add_row(plain(each.label), f"{each.rows:,}", f"{then:.1f}", f"{each.f1:.1f}", f"{each.f1 - then:+z.1f}")
    return result
