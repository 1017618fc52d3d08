import runpy
from functools import partial

import pytest

import ctc
from ctc.model.answering import predictor_of
from ctc.prediction.answers import Options, Question, as_json
from ctc.prediction.asking import answers_to
from tests.tiny import toy_rows

TEXTS = [text for text, _ in toy_rows(("fruit", "tools", "pets", "sky"), 6, seed=7)] + ["old cat , saw . " * 50]
TEXTS.insert(0, "где моя посылка")


def predict_of(out):
    """The `predict` of the export's own code, with its model."""
    front = runpy.run_path(str(out / "predict.py"))
    return partial(front["predict"], front["load"]())


def assert_alike(given, expected):
    assert [[*each] for each in given] == [[*each] for each in expected] != []
    for one, other in zip(given, expected, strict=True):
        for name, value in other.items():
            assert one[name] == pytest.approx(value, abs=1e-2 if name == "fit" else 1e-4), name


def assert_answers_alike(model, out):
    """On texts, batch sizes and lengths that neither the trace nor the export's own check has seen."""
    predict = predict_of(out)
    for place, task in [*enumerate(ctc.info(model).tasks), (None, None)]:
        width = len(task.text_columns) if task else 1
        rows = [tuple(TEXTS[start - field] for field in range(width)) for start in range(len(TEXTS))]
        answers = answers_to(predictor_of(model), [Question(place, row, Options(0.0)) for row in rows])
        for part in (slice(None), slice(1), slice(-2, None)):
            expected = [as_json(each) for own in answers[part] for each in own]
            assert_alike(predict(rows[part], task and task.name, 0.0), expected)
