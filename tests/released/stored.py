"""The rows of the models that release 0dd2030 stored in `tests/saved/0dd2030/`, and the script that made them.

It ran once, on that release's code, and is kept to say what the files hold. Never make them again with other code.

    PYTHONPATH=CLONE_OF_0dd2030 python -P tests/released/stored.py

| In the folder | Tasks |
|---|---|
| `tasks/` | `prompted`, `borrowed`, `tags` (multi-label) and `updated` (a new label, and one text moved) |
| `sampled/` | `sampled`, of 300 texts, learned with the ledger's bound lowered from 50,000 to `LEDGER` |
| `classifier.pickle` | A fitted `ctc.Classifier`, whose labels are numbers |
| `answers.json` | What each answered to `TEXTS` |

Each names its backbone `backbone`, so open it from `tests/saved/`, or say where that is.
"""

import contextlib
import hashlib
import json
import pickle
import random
from pathlib import Path
from unittest import mock

import ctc

SAVED = Path(__file__).parent.parent / "saved"
FOLDER = SAVED / "0dd2030"
LEDGER = 100

# Words that the tiny backbone knows.
TOPICS = {
    "fruit": "apple pear plum grape lemon",
    "tools": "hammer saw drill wrench nail",
    "pets": "cat dog parrot rabbit hamster",
    "sky": "cloud rain star moon thunder",
}
FILLER = "the a of my your this is about it was and some very old new"


def text(topics, rng):
    """Words of the topics, one of any topic, fillers, and a number that makes the text unique and its terms rare."""
    words = [word for topic in topics for word in rng.choices(TOPICS[topic].split(), k=rng.randint(2, 3))]
    words += [rng.choice(" ".join(TOPICS.values()).split()), *rng.choices(FILLER.split(), k=2)]
    rng.shuffle(words)
    return f"{' '.join(words)} {rng.randrange(10**5):05}"


def rows(topics, each, seed):
    """`each` pairs of a text and its label for every topic."""
    rng = random.Random(seed)
    return [(text([topic], rng), topic) for _ in range(each) for topic in topics]


def tagged_rows(topics, count, seed):
    """Rows with one or two of the topics."""
    rng = random.Random(seed)
    chosen = [rng.sample(topics, 1 + place % 2) for place in range(count)]
    return [{"text": text(labels, rng), "labels": labels} for labels in chosen]


def learned_rows(task):
    """What the task, or the classifier, first learned."""
    return {
        "prompted": rows(("fruit", "tools"), 8, 1),
        "borrowed": rows(("tools", "sky"), 6, 3),
        "tags": tagged_rows(("fruit", "pets", "sky"), 24, 2),
        "updated": rows(("fruit", "tools", "pets"), 10, 4),
        "sampled": rows(("fruit", "tools", "pets"), 100, 5),
        "classifier": [(words, 10 * len(topic)) for words, topic in rows(("pets", "sky"), 8, 6)],
    }[task]


def update_rows():
    """What `updated` learned next: a new label, and its first text moved from `fruit` to `tools`."""
    return [*rows(("sky",), 6, 7), (learned_rows("updated")[0][0], "tools")]


# New texts, texts of two topics or none, and some that were learned, whose rare terms have weights.
TEXTS = [
    *(words for words, _ in rows(tuple(TOPICS), 1, 8)),
    "apple cat moon",
    "nothing that it knows",
    *(learned_rows(task)[0][0] for task in ("prompted", "borrowed", "updated", "sampled")),
    learned_rows("tags")[1]["text"],
]


def answers(model, task):
    """With no task, ctc picks one for each text."""
    names = ("task", "label", "labels", "probabilities", "fit", "flagged", "task_confidence")
    predictions = ctc.predict(model, TEXTS, task=task, flag_below=0.2)
    return json.loads(json.dumps([{name: getattr(each, name) for name in names} for each in predictions]))


def portable(manifest):
    """The manifest's bytes without this machine's path."""
    body = json.loads(manifest.replace(str(Path("backbone").resolve()).encode(), b"backbone"))
    del body["checksum"]
    checksum = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    return json.dumps({**body, "checksum": checksum}, indent=2).encode() + b"\n"


def make_folders():
    settings = {"backbone": "backbone", "precision": "fp32", "options": {"private_length": 4, "shared_length": 2}}
    tasks, sampled = FOLDER / "tasks", FOLDER / "sampled"
    ctc.learn(tasks, learned_rows("prompted"), name="prompted", settings={**settings, "epochs": 3})
    assert ctc.learn(tasks, learned_rows("borrowed"), name="borrowed").helped_by == "prompted"
    ctc.learn(tasks, learned_rows("tags"), name="tags")
    ctc.learn(tasks, learned_rows("updated"), name="updated")
    changes = ctc.learn(tasks, update_rows(), name="updated", update=True).changes
    assert (changes.added_labels, changes.corrected) == (("sky",), 1)
    with mock.patch("ctc.heads.statistics.ledger.MOST_ENTRIES", LEDGER):
        ctc.learn(sampled, learned_rows("sampled"), name="sampled", settings=settings)
    recorded = {}
    for folder in (tasks, sampled):
        (folder / ".lock").unlink()
        (folder / "manifest.json").write_bytes(portable((folder / "manifest.json").read_bytes()))
        recorded |= {task.name: answers(folder, task.name) for task in ctc.info(folder).tasks}
    return recorded | {"routed": answers(tasks, None)}


def make_pickle():
    classifier = ctc.Classifier("backbone", settings={"precision": "fp32"})
    state = classifier.fit(*zip(*learned_rows("classifier"), strict=True)).__getstate__()
    state["model_"]["manifest.json"] = portable(state["model_"]["manifest.json"])
    with mock.patch.object(ctc.Classifier, "__getstate__", return_value=state):
        (FOLDER / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    return {"labels": classifier.predict(TEXTS).tolist(), "probabilities": classifier.predict_proba(TEXTS).tolist()}


if __name__ == "__main__":
    with contextlib.chdir(SAVED):
        FOLDER.mkdir()
        rounded = json.loads(
            json.dumps(make_folders() | {"classifier": make_pickle()}), parse_float=lambda x: round(float(x), 6)
        )
        lines = (f"{json.dumps(name)}: {json.dumps(given)}" for name, given in rounded.items())
        (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
