"""Every fit of every estimator. ``run.py`` has the steps in order, and is the place to start."""
