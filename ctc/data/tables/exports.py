"""What labelling tools export, each as records of a text and its labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ctc.data.tables.records import Record
from ctc.data.tables.table import MAX_DEPTH, too_deep
from ctc.errors import CtcError, first_line

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_FASTTEXT_LINE = re.compile(r"__label__[^\s,;|]+\s|.* __label__\S+\s*$")
# [words](entity), [words]{"entity": …} or [words][{"entity": …}, …]
_RASA_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\}\])")


def from_tool(record: Any) -> Any:
    """A record of Label Studio, doccano, Prodigy or spaCy as a `Record`. Any other comes back as it is."""
    match record:
        case {"data": {**data}, "annotations": [*done]} | {"data": {**data}, "completions": [*done]}:
            return _label_studio(data, done)
        case {"answer": "accept" | "reject" | "ignore"} if record.keys() & {"_input_hash", "accept", "label"}:
            return _prodigy(record)
        case {"cats": {**cats}, **fields}:
            return _spacy(fields, cats)
        case [str(text), {"cats": {**cats}}]:
            return _spacy({"text": text}, cats)
        case {"text": text, "annotations": [{"label": _, "user": _}, *_] as done}:
            # Early doccano. A span keeps its offsets, by which it is refused later.
            return Record({"text": text}, {"label": [e if "start_offset" in e else e["label"] for e in done]})
    return record


def _label_studio(data: Mapping[Any, Any], annotations: list[Any]) -> Record:
    """One column for each control. Of several annotations, the ground truth counts, or else a majority's."""
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    done = [each for each in done if each.get("ground_truth")] or done
    answers = [dict(map(_control, (part for part in each.get("result", ()) if "value" in part))) for each in done]
    labels = {}
    for control in dict.fromkeys(name for answer in answers for name in answer):
        given = [answer[control] for answer in answers if control in answer]
        votes = Counter(map(repr, given))
        labels[control] = next((each for each in given if 2 * votes[repr(each)] > len(given)), None)
    excuse = "annotations that disagree" if None in labels.values() else "" if done else "no annotation"
    return Record(data, labels, excuse)


def _control(part: Mapping[str, Any]) -> tuple[str, Any]:
    match value := part["value"]:
        case {"start": _}:
            return part.get("from_name", "label"), [value]
        case {"choices": [*choices]}:
            value = sorted(choices)
        case {"taxonomy": [*paths]}:
            value = sorted(" > ".join(path) for path in paths)
        case {"rating": number} | {"number": number}:
            value = number
    return part.get("from_name", "label"), value


def _prodigy(record: Mapping[str, Any]) -> Record:
    """An accepted label, choice or spans. A rejected label is not true, and so is none."""
    answer, own = record["answer"], ("label", "accept", "spans", "answer", "options", "tokens", "config")
    label = next((record[key] for key in ("accept", "label", "spans") if key in record), None)
    if "accept" in record:
        shown = {
            each.get("id"): each.get("text") for each in record.get("options", ()) if isinstance(each.get("id"), int)
        }
        label = [shown.get(each) or each for each in label or ()]
    fields = {key: value for key, value in record.items() if key not in own}
    labels = {"label": label if answer == "accept" else None, "answer": None if answer == "ignore" else answer}
    return Record(fields, labels, "" if answer == "accept" else f"the answer '{answer}'")


def _spacy(fields: Mapping[Any, Any], cats: Mapping[Any, Any]) -> Record:
    chosen = [name for name, score in cats.items() if score and score >= 0.5]
    return Record(fields, {"cats": chosen or [f"not {name}" for name in cats if len(cats) == 1]})


def is_fasttext(head: Iterable[str]) -> bool:
    lines = [line for line in head if line.strip()]
    return 2 * sum(bool(_FASTTEXT_LINE.match(line)) for line in lines) > len(lines)


def fasttext_records(lines: Iterable[str]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield (
                number,
                Record({"text": _FASTTEXT_LABEL.sub("", line).strip()}, {"label": _FASTTEXT_LABEL.findall(line)}),
            )


def rasa_records(name: str, text: str) -> list[tuple[int, Record]]:
    """The examples of each intent in Rasa's YAML, without their entity marks."""
    import yaml

    # Every scalar stays a string, so that the intent `no` is not False.
    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise too_deep(name)
            if isinstance(event, yaml.AliasEvent):
                raise CtcError(
                    f"{name}, line {event.start_mark.line + 1} is a YAML alias. Write out what it stands for."
                )
        root = yaml.compose(text, loader)
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise CtcError(f"{name}, line {line}: not YAML ({first_line(error)}). Correct it.") from None

    def entries(node: Any) -> dict[str, Any]:
        return {key.value: value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}

    def examples(node: Any) -> Iterator[tuple[int, str]]:
        if isinstance(node, yaml.SequenceNode):
            return ((each.start_mark.line + 1, entries(each).get("text", each).value) for each in node.value)
        lines = enumerate(node.value.split("\n"), start=node.start_mark.line + 2)
        return ((number, line.strip().removeprefix("-")) for number, line in lines if line.strip())

    if "nlu" not in entries(root):
        raise CtcError(f"{name} has no 'nlu' key, and ctc reads YAML only as Rasa writes it. Save it as CSV or JSON.")
    return [
        (number, Record({"text": _RASA_ENTITY.sub(r"\1", example).strip()}, {"intent": item["intent"].value}))
        for item in map(entries, entries(root)["nlu"].value)
        if item.keys() >= {"intent", "examples"}
        for number, example in examples(item["examples"])
    ]
