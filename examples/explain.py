"""Draws the pictures of docs/explaining.md, into the folder given or else docs/images."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_diabetes

import quickwood

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images"
NAMES = {
    "bp": "blood pressure",
    "s1": "total cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "blood sugar",
}


def save(ax, name: str) -> None:
    """Saves with a palette, which takes a third of the bytes."""
    path = FOLDER / f"{name}.png"
    ax.figure.savefig(path, dpi=110)
    plt.close(ax.figure)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X.rename(columns=NAMES).assign(noise=np.random.default_rng(0).normal(size=len(X)))
forest = quickwood.RandomForestRegressor(500, max_features=0.33, random_state=0).fit(X, y)
FOLDER.mkdir(parents=True, exist_ok=True)

shap = quickwood.shap_values(forest, X)
save(shap.plot(), "shap-summary")
save(shap.plot(row=0, max_display=8), "shap-waterfall")

importance = quickwood.oob_importance(forest, X, y)
save(importance.plot(), "importance")
usual = dict(zip(X.columns, forest.feature_importances_, strict=True))
print(importance.to_frame().assign(feature_importances_=usual).round(3))
