"""Chooses the columns that matter, by comparing them with shuffled copies."""
