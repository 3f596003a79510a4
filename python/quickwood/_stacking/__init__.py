"""Fits the automatic forest. ``fit.py`` has the steps in order, and is the place to start."""
