"""Each module is a suite: a one-line docstring and `main(run)`. `compare.py` finds them all."""
