"""Labels that are likely to be slips for others."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from ctc.data.tables.label_cells import label_key

# A slip has at most a third of the rows of the label that it stands for.
_RARER = 3
# Among more, comparing all pairs would take minutes.
MOST_LABELS = 2000


def misspelt(label: str, known: Iterable[str]) -> str | None:
    """The known label that this one most likely stands for, if they differ by little, and not in their numbers."""

    def slips(other: str) -> int:
        if sorted(own) == sorted(other):
            return sum(map(str.__ne__, own, other)) // 2
        edits = SequenceMatcher(None, own, other).get_opcodes()
        return sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")

    def is_near(other: str) -> bool:
        near = abs(len(other) - len(own)) < 3 and len({*own} ^ {*other}) < 5
        return near and [*filter(str.isdigit, other)] == [*filter(str.isdigit, own)]

    own = _letters(label)
    alike = {each: slips(other) for each in known if is_near(other := _letters(each))}
    nearest = min(alike, key=alike.__getitem__, default=None)
    return nearest if nearest and own and alike[nearest] <= min(2, len(own) // 3) else None


def rare_spellings(counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each label that may be a slip for a much commoner one, with that one. Numbers are never slips."""
    ranked = counts.most_common()
    for label, count in (each for each in counts.items() if len(counts) <= MOST_LABELS):
        commoner = (other for other, rows in ranked if rows >= _RARER * count)
        if any(map(str.isalpha, label)) and (meant := misspelt(label, commoner)):
            yield label, meant


def _letters(label: str) -> str:
    return "".join(filter(str.isalnum, label_key(label)))
