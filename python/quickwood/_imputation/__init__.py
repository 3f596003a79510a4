"""Fills the gaps in a table with forests, each of which predicts a column from the others."""
