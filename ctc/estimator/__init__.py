"""ctc as a classifier for scikit-learn."""
