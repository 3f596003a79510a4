"""The estimators, in scikit-learn's conventions."""
