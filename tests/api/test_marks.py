"""Predictions say when a text was cut, or cannot be read."""

import csv
import io
import json
import string
from functools import partial

import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import ctc
from ctc.data.legibility import legibility_of, unreadable
from ctc.data.templates import tokenize
from ctc.model.answering import predictor_of
from ctc.prediction.asking import answers_to
from ctc.serving import messages
from tests.command import invoke
from tests.tiny import write_csv

MARKS = {
    "my apple": [],
    "the old saw " * 99: ["cut"],
    "где яблоко": ["unreadable"],
    "где " * 300: ["cut", "unreadable"],
}


def marks_of(record):
    assert all(record.get(mark, True) is True for mark in ("cut", "unreadable"))
    return [mark for mark in ("cut", "unreadable") if mark in record]


def test_every_output_has_the_marks(capsys, model, tmp_path):
    file, expected = write_csv(tmp_path / "new.csv", [(text,) for text in MARKS], ("text",)), [*MARKS.values()]
    loaded = ctc.load(model)
    with pytest.warns(UserWarning, match="2 of 4 rows cannot be read"):
        found = [*ctc.predict(loaded, [*MARKS])]
    assert [(each.cut, each.unreadable) for each in found] == [("cut" in own, "unreadable" in own) for own in expected]
    assert ", cut, unreadable, for" in repr(found[-1])

    def printed(*flags):
        return invoke(capsys, "predict", model, file, "--task", "things", *flags).out

    assert [marks_of(json.loads(line)) for line in printed("--json").splitlines()] == expected
    assert [row["note"].split() for row in csv.DictReader(io.StringIO(printed("--csv")))] == expected
    assert "(cut) (unreadable) где" in printed().splitlines()[-1]
    predictor = predictor_of(loaded)
    request = messages.PredictRequest(texts=[*MARKS])
    places, questions = zip(*messages.questions_of(predictor, request), strict=True)
    served = messages.response(request, places, answers_to(predictor, questions), None)["predictions"]
    assert [*map(marks_of, served)] == expected


def test_a_text_that_fits_in_its_pieces_is_not_cut(model):
    ctc.learn(model, [("my apple", "a"), ("the saw", "b")] * 2, name="long", settings={"max_length": 16, "pieces": 3})
    assert [each.cut for each in ctc.predict(model, ["pear " * 25, "pear " * 60], task="long")] == [False, True]


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("the cake is fine", False),
        ("the cake is fine, Zbigniew 🎂 #4471-9920", False),
        ("12 34", False),
        ("", False),
        ("торт", True),
        ("да", True),
        ("el pastel llego muy tarde", True),
        ("蛋糕很好", True),
        ("🎂", True),
    ],
)
def test_a_text_is_unreadable_if_it_is_unknown_or_only_spelled_out(text, marked):
    letters = string.ascii_lowercase + string.digits + "адорт"
    pieces = ["[UNK]", "the", "cake", "is", "fine", *letters, *(f"##{letter}" for letter in letters)]
    core = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="[UNK]")
    assert unreadable(legibility_of(tokenizer), partial(tokenize, tokenizer=tokenizer), [(text,)]) == [marked]
