"""Label texts with the ctc model in this folder. It needs: pip install onnxruntime tokenizers numpy

As a command, it reads a file as `ctc predict` does, and prints a line of JSON for each answer:

    python predict.py texts.csv --task tickets
    echo "I was charged twice" | python predict.py

As a module, it gives the same as dictionaries:

    model = load()
    predict(model, ["I was charged twice"], task="tickets")

The work is done by ctc's own code, of which ctc-runtime.zip holds a copy.
"""

import os
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent

# ONNX Runtime sends usage data to its makers unless it is told not to, before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.path.append(str(FOLDER / "ctc-runtime.zip"))

from ctc.errors import CtcError as CtcError
from ctc.exporting.runtime.command import main
from ctc.exporting.runtime.loading import load_export
from ctc.exporting.runtime.texts import answer_texts
from ctc.prediction.predictor import Predictor

sys.path.remove(str(FOLDER / "ctc-runtime.zip"))


def load(folder: str | Path = FOLDER) -> Predictor:
    """The model in this folder, to give to `predict`."""
    return load_export(Path(folder))


def predict(
    model: Predictor, texts: Iterable[Any], task: str | None = None, flag_below: float | None = None, **options: Any
) -> list[dict[str, Any]]:
    """An answer for each text, or pair of texts, from the named task or else from the one that it looks like.

    Where that task cannot be told from others, each of them answers. `answers_to` keeps a text's answers together.
    `flag_below=0.05` flags the texts that are more unusual than 95% of the task's own.
    The options are those of `ctc.predict`, such as `min_accuracy`, `rates`, `cost`, `top`, `explain` and `cascade`.
    Raises `CtcError` for an unknown task, or for texts that the task cannot read.
    """
    return [*chain.from_iterable(answers_to(model, texts, task, flag_below, **options))]


def answers_to(
    model: Predictor, texts: Iterable[Any], task: str | None = None, flag_below: float | None = None, **options: Any
) -> list[list[dict[str, Any]]]:
    """As `predict`, with a list of answers for each text."""
    return answer_texts(model, texts, task, flag_below=flag_below, **options)


if __name__ == "__main__":
    main(load)
