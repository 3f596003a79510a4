"""How many trees, and how many features a split? California Housing, with no validation set.

    python examples/tuning.py [picture.png]

It needs the `plot` extra. The data comes from `california.parquet` in the folder QUICKWOOD_DATA
if that is set, and otherwise from scikit-learn, which downloads it once.
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import fetch_california_housing
from sklearn.model_selection import train_test_split

import quickwood

if folder := os.environ.get("QUICKWOOD_DATA"):
    X = pd.read_parquet(Path(folder) / "california.parquet")
    y = X.pop("target")
else:
    X, y = fetch_california_housing(return_X_y=True, as_frame=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
figure, (left, right) = plt.subplots(1, 2, figsize=(11.5, 4.3), layout="constrained")

forest = quickwood.RandomForestRegressor(n_estimators="auto", random_state=0).fit(X, y)
curve = quickwood.oob_curve(forest, X, y)
print(f"Growth stopped at {forest.n_estimators_} trees.")
print(f"R2 expected {curve.score[-1]:.3f}, on the test rows {forest.score(X_test, y_test):.3f}")
curve.plot(left)

grid = {"max_features": range(1, 9), "min_samples_split": [2, 10, 30]}
search = quickwood.GridSearchOOB(quickwood.RandomForestRegressor(random_state=0), grid).fit(X, y)
print(f"\n{len(search.cv_results_['params'])} settings from {search.n_fits_} fits. The best:")
print(search.to_frame().head(3).to_string(index=False))
print(f"R2 of the best on the test rows: {search.score(X_test, y_test):.3f}")
search.plot(right)

for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
path = sys.argv[1] if len(sys.argv) > 1 else "tuning.png"
figure.savefig(path, dpi=110)
print(f"\nBoth sweeps are drawn in {path}.")
