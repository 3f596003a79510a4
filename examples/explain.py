"""Draws the pictures of docs/explaining.md, into the folder given or else docs/images."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

import quickwood

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images"


def save(ax, name: str) -> None:
    """Saves with a palette, which takes a third of the bytes."""
    path = FOLDER / f"{name}.png"
    ax.figure.savefig(path, dpi=110)
    plt.close(ax.figure)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


rng, n = np.random.default_rng(0), 5000
X = pd.DataFrame(
    {
        "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(10.6, 0.5, n).round(-2)),
        "purpose": rng.choice(["car", "home", "holiday", "business", "study"], n),
        "opened": pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 2000, n), "D"),
        "age": rng.integers(19, 75, n),
        "noise": rng.normal(size=n),
    }
)
risk = 30_000 / X.income.fillna(20_000) + (X.opened > "2021-06-30") - 3
risk += 2 * (X.purpose == "business") * (X.age < 35) + (X.purpose == "holiday")
y = np.where(rng.logistic(size=n) < risk, "default", "repaid")
forest = quickwood.RandomForestClassifier(min_samples_leaf=20, random_state=0).fit(X, y)
FOLDER.mkdir(parents=True, exist_ok=True)

shap = quickwood.shap_values(forest, X[:1000], interactions=True)
save(shap.plot(output="default"), "shap-summary")
save(shap.plot(row=0, output="default"), "shap-waterfall")
save(shap.plot(feature="purpose", output="default"), "shap-levels")
save(shap.plot(feature=("age", "purpose"), output="default"), "shap-pair")
save(quickwood.partial_dependence(forest, X, "income").plot(output="default"), "dependence")

tree = quickwood.DecisionTreeClassifier(max_leaf_nodes=6, random_state=0).fit(X, y)
print(quickwood.export_text(tree, max_depth=2))
save(quickwood.plot_tree(tree), "tree")

importance = quickwood.oob_importance(forest, X, y)
save(importance.plot(), "importance")
usual = dict(zip(X.columns, forest.feature_importances_, strict=True))
print(importance.to_frame().assign(feature_importances_=usual).round(3))
