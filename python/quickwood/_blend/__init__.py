"""The fitted model of the automatic forest. ``_stacking`` fits it."""
