"""Prediction intervals follow the noise in the data, but no forest follows a trend beyond it.

It asks for rows beyond the training range on purpose, so predict_interval warns.

python examples/intervals.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from quickwood import RandomForestQuantileRegressor

rng = np.random.default_rng(0)


def sample(start: float, end: float, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.uniform(start, end, n_rows)
    noise = 0.2 + 1.3 * np.exp(-((x - 4) ** 2) / 3)
    return x[:, None], rng.normal(x + 1.5 * np.sin(x), noise)


forest = RandomForestQuantileRegressor(min_samples_leaf=40, random_state=0).fit(
    *sample(0, 10, 5000)
)
figure, ax = plt.subplots(figsize=(7.2, 4), layout="constrained")
for start, end, place in [(0, 10, "within"), (10, 15, "beyond")]:
    X, y = sample(start, end, 100 * (end - start))
    low, high = forest.predict_interval(X, coverage=0.9).T
    caption = (
        f"{place} the training range:\n{((low <= y) & (y <= high)).mean():.0%} of new rows covered"
    )
    print(caption.replace("\n", " "))
    ax.scatter(X, y, s=5, color="0.45", linewidth=0)
    ax.text((start + end) / 2, 19.7, caption, ha="center", va="top")

grid = np.linspace(0, 15, 400)
ax.fill_between(
    grid, *forest.predict_interval(grid[:, None]).T, alpha=0.25, lw=0, label="90% interval"
)
ax.plot(grid, forest.predict(grid[:, None]), label="median")
ax.axvline(10, color="0.6", linestyle=":")
ax.set(xlabel="x", ylabel="y", xlim=(0, 15.2), ylim=(-1.5, 20))
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, loc="lower right")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "intervals.png", dpi=110)
