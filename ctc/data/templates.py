"""Rows to tokens, through a template such as `{premise} [SEP] [MASK], {hypothesis}`.

Template and fields are tokenised apart. So cutting never touches the template, and braces or
`[MASK]` inside a text are only text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctc.data.task import Row, Task
from ctc.errors import CtcError
from ctc.spec import Readout

MASK, SEP = "[MASK]", "[SEP]"
# A generous bound: real text has about four.
_CHARACTERS_A_TOKEN = 50


@dataclass(frozen=True)
class Sequenced:
    """One row, ready for the encoder."""

    ids: list[int]
    # Where the second segment starts: at the end, if there is none.
    boundary: int
    # The token that is read: the mask if there is one, else the first.
    readout: int
    # The tokens that each of the template's fields kept.
    fields: list[list[int]]
    cut: bool


@dataclass(frozen=True)
class Fixed:
    """Tokens of the template itself."""

    ids: list[int]
    mark: str = ""


@dataclass(frozen=True)
class Slot:
    """The place of one of the row's fields."""

    index: int
    # Byte-pair vocabularies spell a word differently after a space.
    lead: str


def for_readout(task: Task, readout: Readout) -> Task:
    """The task with the templates that it will be read through, spelled out so that a model keeps them.

    The benchmark's templates are written for a mask. The `cls` read-out sees their bare fields instead, as in the
    paper, and so does `mean`. A user's own template is always used.
    """
    wanted = readout == "mask" or (readout == "mean" and MASK not in "".join(task.templates))
    if task.templates and (wanted or not task.label_words):
        return task
    first, *others = (f"{{{field}}}" for field in task.fields)
    if readout != "mask":
        template = f" {SEP} ".join([first, *others])
    elif others:
        template = f"{first} {SEP} {MASK}, " + f" {SEP} ".join(others)
    else:
        template = f"{first} This is about {MASK}."
    return replace(task, templates=(template,))


def run_together(task: Task) -> Task:
    """The task with its fields run together, for class-incremental methods: nothing may give the task away."""
    if task.templates and not task.label_words:
        raise CtcError(
            f"The template of '{task.name}' would give the task away, and the method is not to know it. "
            "Remove the template, or add --set task_known=true."
        )
    return replace(task, templates=(" ".join(f"{{{field}}}" for field in task.fields),))


def prefixed(task: Task, prefix: str) -> Task:
    """The task with a sentence encoder's prompt before each template that does not start with it."""
    return replace(task, templates=tuple(prefix + template.removeprefix(prefix) for template in task.templates))


def check_template(template: str, fields: Sequence[str], tokenizer: Any, max_length: int) -> None:
    room_for_text(parse_template(template, fields, tokenizer), template, max_length)


def in_pieces(
    rows: Sequence[Row], template: str, fields: Sequence[str], tokenizer: Any, max_length: int, most: int
) -> list[list[Sequenced]]:
    """Each row as up to `most` sequences of `max_length` tokens. Raises `CtcError` for a template that cannot work.

    A row's longest field is divided among its pieces, and the others are repeated in each.
    """
    parts = parse_template(template, fields, tokenizer)
    room = room_for_text(parts, template, max_length)
    columns = [
        tokenize([part.lead + _trimmed(row[part.index], most * max_length) for row in rows], tokenizer)
        for part in parts
        if isinstance(part, Slot)
    ]
    return [_divided(parts, texts, room, most) for texts in zip(*columns, strict=True)]


def _trimmed(text: str, max_length: int) -> str:
    """The text, without the middle of a huge one, which would be tokenised only to be cut."""
    end = _CHARACTERS_A_TOKEN * max_length
    text = text.strip()
    return text if len(text) <= 2 * end else f"{text[:end]} {text[-end:]}"


def tokenize(texts: list[str], tokenizer: Any) -> list[list[int]]:
    """Each text's tokens. What looks like a special token is spelled out, as any other text is."""
    if not texts:
        return []
    encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
    spelled = spelled_specials(tokenizer)
    if all(spelled.keys().isdisjoint(ids) for ids in encoded["input_ids"]):
        return encoded["input_ids"]
    return [[piece for token in ids for piece in spelled.get(token, [token])] for ids in encoded["input_ids"]]


def spelled_specials(tokenizer: Any) -> dict[int, list[int]]:
    """Plain pieces for the special tokens of a Unigram vocabulary, which finds them in a text whatever it is told."""
    model = tokenizer.backend_tokenizer.model if tokenizer.is_fast else None
    if model is None or type(model).__name__ != "Unigram":
        return {}
    return {
        number: [piece.id for part in (token[:-1], token[-1:]) for piece in model.tokenize(part)]
        for token, number in zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True)
        # That one also stands for the characters that the vocabulary lacks.
        if number != tokenizer.unk_token_id
    }


def parse_template(template: str, fields: Sequence[str], tokenizer: Any) -> list[Fixed | Slot]:
    """The template's parts in order, between the tokenizer's own first and last tokens."""
    opening, between, closing = frame(tokenizer)
    parts: list[Fixed | Slot] = [Fixed(opening)]
    lead = ""
    # A column's own name comes first, since it may itself hold braces.
    named = [re.escape(f"{{{field}}}") for field in sorted(fields, key=len, reverse=True)]
    marks = re.compile("(" + "|".join([*named, r"\[MASK\]", r"\s*\[SEP\]\s*", r"\{[^{}]+\}"]) + ")")
    marked = marks.split(template)
    for part in marked:
        if part == MASK:
            if tokenizer.mask_token_id is None or marked.count(MASK) > 1:
                raise CtcError(f"A template takes one {MASK} at most, and none if the backbone has no mask token.")
            parts.append(Fixed([tokenizer.mask_token_id], MASK))
        elif part.strip() == SEP:
            parts.append(Fixed(between, SEP))
        elif marks.fullmatch(part):
            if part[1:-1] not in fields:
                raise CtcError(f"The template names {part}, but the text columns are: {', '.join(fields)}.")
            parts.append(Slot(fields.index(part[1:-1]), lead))
        else:
            parts.append(Fixed(tokenize([part.rstrip()], tokenizer)[0]))
            lead = " " if part.endswith(" ") else ""
    return [*parts, Fixed(closing)]


def frame(tokenizer: Any) -> tuple[list[int], list[int], list[int]]:
    """The special tokens that the tokenizer puts before, between and after a pair of texts."""
    pair = tokenizer("a", "a", return_special_tokens_mask=True)
    ids, special = pair["input_ids"], pair["special_tokens_mask"]
    start, size = special.index(0), special.count(0) // 2
    end = special.index(0, start + size)
    return ids[:start], ids[start + size : end], ids[end + size :]


def room_for_text(parts: Sequence[Fixed | Slot], template: str, max_length: int) -> int:
    fixed = sum(len(part.ids) for part in parts if isinstance(part, Fixed))
    fields = sum(isinstance(part, Slot) for part in parts)
    if not fields:
        raise CtcError(f"The template '{template}' has no place for the text. Put a column's name in braces.")
    if max_length < fixed + fields:
        raise CtcError(
            f"{max_length} tokens leave no room for text: '{template}' needs at least {fixed + fields}. "
            "Raise --max-length, or use shorter input prompts."
        )
    return max_length - fixed


def _divided(parts: Sequence[Fixed | Slot], texts: Sequence[list[int]], room: int, most: int) -> list[Sequenced]:
    lengths = [len(text) for text in texts]
    shares, longest = _shares(lengths, room), lengths.index(max(lengths))
    count = min(most, -(-lengths[longest] // shares[longest])) if lengths[longest] else 1
    shares[longest] = size = min(lengths[longest], count * shares[longest])
    kept = [_both_ends(text, share) for text, share in zip(texts, shares, strict=True)]
    pieces = (kept[longest][size * place // count : size * (place + 1) // count] for place in range(count))
    return [_assemble(parts, [*kept[:longest], piece, *kept[longest + 1 :]], shares != lengths) for piece in pieces]


def _assemble(parts: Sequence[Fixed | Slot], kept: Sequence[list[int]], cut: bool) -> Sequenced:
    ids: list[int] = []
    ends: dict[str, int] = {}
    fields: dict[int, list[int]] = {}
    remaining = iter(kept)
    for part in parts:
        if isinstance(part, Slot):
            fields[part.index] = next(remaining)
            ids += fields[part.index]
        else:
            ids += part.ids
            ends.setdefault(part.mark, len(ids))
    return Sequenced(ids, ends.get(SEP, len(ids)), ends.get(MASK, 1) - 1, [*fields.values()], cut)


def _shares(lengths: Sequence[int], room: int) -> list[int]:
    """How many tokens each field keeps. Short fields stay whole, and the long ones divide what is left."""
    shares = list(lengths)
    for rank, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        shares[index] = min(lengths[index], room // (len(lengths) - rank))
        room -= shares[index]
    return shares


def _both_ends(ids: list[int], size: int) -> list[int]:
    """`size` tokens: a third from the start and the rest from the end, where texts tend to give their verdict."""
    return ids[: size // 3] + ids[len(ids) - (size - size // 3) :]
