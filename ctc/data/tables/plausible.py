"""Labels that are no classes, and tables from which a model would score perfectly and learn nothing."""

import re
from collections.abc import Collection, Sequence

from ctc.core.escaping import shorten
from ctc.data.tables.names import LABEL_GROUPS, fold
from ctc.data.task import Row
from ctc.errors import arg

MAX_CLASSES = 10_000
_NUMBER = re.compile(r"[-+]?\d*([.,]\d+)?(e[-+]?\d+)?")
# Half stars from 0 to 5 are still classes.
_MOST_GRADES = 11
_OF_CLASSES = LABEL_GROUPS[0] | LABEL_GROUPS[1]
_SAMPLE = 200
_APART = r"[/\\|:;,=#_.()\[\]{}<>\"\t\r\n-]"


def not_classes(name: str, column: str, labels: Sequence[str], rows: int, *, believed: bool) -> str | None:
    """The cause and the fix, if the labels are measurements, free text or ids, or too many.

    A column is `believed` if the user has chosen it.
    """
    where, distinct = f"Column '{column}' of {name}", {*labels}
    classes = len(distinct)
    grades = min(_MOST_GRADES, max(5, rows // 2))
    if classes > grades and _are_measurements(distinct) and not (believed and rows >= 10 * classes):
        return (
            f"{where} holds measurements, not classes: {classes:,} different numbers in {rows:,} rows, such as "
            f"{min(distinct)} and {max(distinct)}. Bin them into a few classes: round them, with =ROUND(B2, 0) in a "
            "spreadsheet, or make low, mid and high with pandas.cut. If they are codes, put a letter before each."
        )
    like_ids = classes > _MOST_GRADES and all(map(str.isdecimal, distinct)) and fold(column) not in _OF_CLASSES
    seldom_repeat = classes > rows / 2 and rows > 4
    if not believed and ((seldom_repeat and (like_ids or _are_sentences(labels))) or classes > 0.9 * rows > 90):
        return (
            f"{where} looks like free text or ids, not labels: {classes:,} different values in {rows:,} rows. "
            f"Choose the column of classes with {arg('label')}. If it is this one, pass {arg('label', column)}."
        )
    if classes > MAX_CLASSES:
        return f"{where} has {classes:,} classes; the limit is {MAX_CLASSES:,}. Check {arg('label')}, or merge some."
    return None


def swapped(name: str, texts: Sequence[Row], labels: Sequence[str]) -> str | None:
    """The cause and the fix, if the texts repeat as labels do, and the labels are sentences that do not."""
    if _are_sentences(labels) and len(texts) > 4 and 2 * len({*texts}) <= len(texts) < 2 * len({*labels}):
        advice = f"Swap {arg('text')} and {arg('label')}."
        return f"In {name} the label column looks like free text, and the texts repeat. {advice}"
    return None


def all_alike(name: str, sets: Sequence[Sequence[str]]) -> str | None:
    """The cause and the fix, if every row has the same labels."""
    if len({*map(frozenset, sets)}) > 1:
        return None
    if len(sets[0]) > 1:
        return (
            f"Every row of {name} has the same labels, {shorten(', '.join(sets[0]), 100)}, so a model would score 100% "
            f"and learn nothing. Give each row only the labels that are true of it, and check {arg('label')}."
        )
    return (
        f"Every row of {name} has the label '{sets[0][0]}'. A task needs two or more. "
        f"To add these rows to an existing task, pass {arg('update', True)} and its {arg('name')}."
    )


def given_away(name: str, texts: Sequence[Row], sets: Sequence[Sequence[str]]) -> str | None:
    """The cause and the fix, if nearly every text holds its own labels and no other, as a path or a tag does.

    A label counts only where punctuation sets it apart, and not as a word in a sentence.
    """
    step, labels = len(texts) // _SAMPLE + 1, {label for own in sets for label in own}
    sample = [("\n".join(row), own) for row, own in zip(texts[::step], sets[::step], strict=True) if own]
    holding = [(text, own) for text, own in sample if all(_holds(text, label) for label in own)]
    # One row for each label is a list of their names, from which ctc can learn.
    if len(labels) < 2 or len(texts) < 2 * len(labels) or not sample or len(holding) < 0.9 * len(sample):
        return None
    telling = [(text, own) for text, own in holding if not _holds_another(text, own, labels)]
    if len(telling) < 0.9 * len(sample):
        return None
    text, own = telling[0]
    return (
        f"The texts of {name} hold their own labels, as {shorten(text, 80)!r} holds '{own[0]}', so a score would say "
        f"nothing of new texts. Choose the column of real texts with {arg('text')}, or take the labels out of them."
    )


def _are_sentences(labels: Sequence[str]) -> bool:
    return sum(len(label.split()) for label in labels) > 3 * len(labels)


def _are_measurements(labels: Collection[str]) -> bool:
    numbers = [_NUMBER.fullmatch(label) for label in labels]
    return all(numbers) and 3 * sum(bool(number and number[1]) for number in numbers) > len(labels)


def _holds(text: str, label: str) -> bool:
    text, label = text.casefold(), label.casefold()
    return label in text and bool(re.search(rf"(^|{_APART}) *{re.escape(label)} *($|{_APART})", text))


def _holds_another(text: str, own: Collection[str], labels: Collection[str]) -> bool:
    """A file's own number, as in `1/2.txt`, and a label within the text's own one, do not count."""
    others = (label for label in labels if not label.isdecimal() and not any(label in each for each in own))
    return any(_holds(text, label) for label in others)
