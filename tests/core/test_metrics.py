import pytest

from ctc.core import metrics

SCORES = [[80.0], [90.0, 60.0], [70.0, 65.0, 45.0]]


def test_accuracy():
    assert metrics.accuracy([0, 1, 2, 2], [0, 1, 1, 2]) == 75


def test_f1():
    # Precision 1/2 and recall 1/3.
    assert metrics.f1([1, 1, 1, 0, 0], [1, 0, 0, 1, 0]) == pytest.approx(40)
    assert metrics.f1([0, 0], [0, 0]) == 0


def test_average():
    assert metrics.average(SCORES) == 60


def test_forgetting_counts_from_the_best_earlier_score():
    assert metrics.forgetting(SCORES) == ((90 - 70) + (60 - 65)) / 2


def test_backward_transfer_counts_from_just_after_learning():
    assert metrics.backward_transfer(SCORES) == ((70 - 80) + (65 - 60)) / 2


def test_forward_transfer():
    assert metrics.forward_transfer(SCORES, [[80.0], [80.0, 50.0], [80.0, 50.0, 46.0]]) == (0 + 10 - 1) / 3


def test_one_task_has_nothing_to_forget():
    assert metrics.forgetting([[50.0]]) == metrics.backward_transfer([[50.0]]) == 0
