"""scikit-learn's own checks. Its data is numbers, so for the checks that fit, each row is spelled as a text."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import ctc
from tests.tiny import slow

pytestmark = [pytest.mark.unchecked, pytest.mark.filterwarnings("ignore::UserWarning")]

WITHOUT_DATA = [
    "estimator_cloneable",
    "estimator_repr",
    "estimator_tags_renamed",
    "valid_tag_types",
    "no_attributes_set_in_init",
    "do_not_raise_errors_in_init_or_set_params",
    "parameters_default_constructible",
    "get_params_invariance",
    "set_params",
    "mixin_order",
]
QUICK = ["estimators_unfitted", "requires_y_none", "classifiers_regression_target", "estimators_fit_returns_self"]
OTHERS = [
    "fit_score_takes_y",
    "estimators_overwrite_params",
    "dont_overwrite_parameters",
    "dict_unchanged",
    "fit_check_is_fitted",
    "fit_idempotent",
    "estimators_pickle",
    "pipeline_consistency",
    "methods_subset_invariance",
    "methods_sample_order_invariance",
    "supervised_y_2d",
    "supervised_y_no_nan",
    "classifiers_one_label",
    "classifiers_classes",
    "classifiers_multilabel_representation_invariance",
    "classifiers_multilabel_output_format_predict",
    "classifiers_multilabel_output_format_predict_proba",
]


def spelled(numbers):
    """A word for each number. It has no digits, since a model is slow to keep what stands beside those."""
    rows, letters = np.asarray(numbers).tolist(), str.maketrans("-0123456789", "mabcdefghij")
    return [" ".join(f"x{i}v{round(2 * value)}" for i, value in enumerate(row)).translate(letters) for row in rows]


class OnNumbers(ctc.Classifier):
    def fit(self, X, y):
        return super().fit(spelled(X), y)

    def partial_fit(self, X, y, classes=None):
        return super().partial_fit(spelled(X), y, classes)

    def predict(self, X):
        return super().predict(spelled(X))

    def predict_proba(self, X):
        return super().predict_proba(spelled(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = False, True
        return tags


@pytest.fixture(scope="module")
def on_numbers(checkpoint):
    return OnNumbers(checkpoint(), method="probe")


@pytest.mark.parametrize("check", WITHOUT_DATA)
def test_the_interface(check):
    getattr(estimator_checks, f"check_{check}")("Classifier", ctc.Classifier())


@pytest.mark.parametrize("check", [*QUICK, *slow(*OTHERS)])
def test_fitting(on_numbers, check):
    getattr(estimator_checks, f"check_{check}")("Classifier", clone(on_numbers))
