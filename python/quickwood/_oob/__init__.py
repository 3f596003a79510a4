"""Bags, and the scores of the rows that they leave out."""
