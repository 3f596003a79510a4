"""Curves and searches on a fitted forest's out-of-bag rows."""
