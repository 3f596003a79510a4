"""What every estimator is, whatever its kind: its fitted state, and how it reads new rows."""
