"""What people call their text and label columns, and their splits. Earlier groups are surer signs."""

import re

_TEXT = ("text texts", "sentence review comment content body message utterance query description tweet document")
_LABEL = ("label labels", "class category target intent sentiment", "topic rating stars tag polarity")

TEXT_GROUPS = tuple(frozenset(group.split()) for group in _TEXT)
LABEL_GROUPS = tuple(frozenset(group.split()) for group in _LABEL)
TEXT_NAMES = frozenset().union(*TEXT_GROUPS)
LABEL_NAMES = frozenset().union(*LABEL_GROUPS)
SPLIT_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
# What the Hub's data sets also call them.
_HUB_SPLITS = {"eval": "validation", "validation_matched": "validation", "test_matched": "test"}


def split_of(name: str) -> str | None:
    """The part that a split of this name plays: `train`, `validation` or `test`."""
    return (SPLIT_NAMES | _HUB_SPLITS).get(name.lower())


def fold(name: str) -> str:
    return " ".join(name.casefold().split())


def words_of(name: str) -> list[str]:
    """`RequirementText` and `requirement_text` both give `requirement`, `text`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
